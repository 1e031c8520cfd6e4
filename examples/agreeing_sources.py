"""Agreeing sources: a PDG keeps what both say, where a factor graph counts it twice."""

import pdgfast as pf

model = pf.PDG({"X": ["x1", "x2"]})
model.add_edge("X", [0.7, 0.3], name="p")
model.add_edge("X", [0.7, 0.3], name="q")

print("Two sources both say that P(x1) = 0.7.")
for gamma in 0, 0.1, 0.5, 1:
    print(f"  gamma {gamma:<4}    P(x1) = {model.solve(gamma).marginal('X')[0]:.3f}")

factor_graph = pf.from_factors(*model.to_factors())
print(f"  factor graph  P(x1) = {factor_graph.solve().marginal('X')[0]:.3f}")
