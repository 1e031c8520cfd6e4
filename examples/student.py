"""The student network of Koller and Friedman: queries, and evidence beside observation."""

import pdgfast as pf

model = pf.PDG(
    {
        "Intelligence": ["low", "high"],
        "Difficulty": ["easy", "hard"],
        "Grade": ["A", "B", "C"],
        "SAT": ["low", "high"],
        "Letter": ["weak", "strong"],
    }
)
model.add_edge("Intelligence", [0.7, 0.3])
model.add_edge("Difficulty", [0.6, 0.4])
grade = {
    ("low", "easy"): [0.3, 0.4, 0.3],
    ("low", "hard"): [0.05, 0.25, 0.7],
    ("high", "easy"): [0.9, 0.08, 0.02],
    ("high", "hard"): [0.5, 0.3, 0.2],
}
model.add_edge("Grade", grade, given=["Intelligence", "Difficulty"])
model.add_edge("SAT", [[0.95, 0.05], [0.2, 0.8]], given="Intelligence")
model.add_edge("Letter", [[0.1, 0.9], [0.4, 0.6], [0.99, 0.01]], given="Grade")
solution = model.solve()

print(f"P(high, easy, B, high, weak) = {solution.joint()[1, 0, 1, 1, 0]:.6f}")
print(f"P(strong letter) = {solution.marginal('Letter')[1]:.3f}")

seen = {"Grade": "C"}
print(f"Most probable with a C: {solution.map(seen)}")
print("P(high intelligence) with a C:")
print(f"  as evidence                     {solution.marginal('Intelligence', seen)[1]:.3f}")
for gamma in 1, 0:
    observed = model.observe(seen).solve(gamma)
    print(f"  as an observation, at gamma {gamma}   {observed.marginal('Intelligence')[1]:.3f}")
