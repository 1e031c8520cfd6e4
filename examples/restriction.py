"""Restriction: any part of a PDG is a PDG, though some variables are left with no table."""

from smoking import with_study

model = with_study().restrict(["Smokes", "SecondHand", "Cancer", "Tans"])
solution = model.solve()

print(f"Edges that remain: {', '.join(model.edges)}")
print(f"Consistent: {model.is_consistent()}")
print("Both tables are met, by a distribution that is otherwise as uncertain as it can be:")
for name, marginal in solution.marginals().items():
    print(f"  P({name} = yes) = {marginal[0]:.4f}")
print(f"  P(Cancer = yes | Tans) = {solution.conditional('Cancer', given='Tans')[:, 0].round(4)}")
