"""Guns and floomps: a model may hold beliefs that conflict, and even a cycle."""

import pdgfast as pf

model = pf.PDG({"Floomps": ["legal", "banned"], "Guns": ["legal", "banned"]})
model.add_edge("Floomps", [0.9, 0.1], name="locals")
model.add_edge("Guns", [0.05, 0.95], name="book")


def report(title):
    solution = model.solve()
    print(f"{title}: inconsistency {solution.inconsistency:.3f}")
    print(f"  P(floomps legal) = {solution.marginal('Floomps')[0]:.3f}")
    print(f"  P(guns legal)    = {solution.marginal('Guns')[0]:.3f}")
    print("  blame:", ", ".join(f"{name} {nats:.3f}" for name, nats in solution.blame.items()))


report("Two priors")

same_status = [[0.92, 0.08], [0.08, 0.92]]
model.add_edge("Guns", same_status, given="Floomps", name="hunch")
report("With the hunch that floomps are guns")

model.add_edge("Floomps", same_status, given="Guns", name="reverse")
report("With the hunch in both directions")
