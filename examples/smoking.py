"""Smoking: a Bayesian network is a PDG, and takes a new study without a change to its tables."""

import pdgfast as pf

YES_NO = ["yes", "no"]


def network():
    model = pf.PDG(dict.fromkeys(["ParentsSmoke", "Smokes", "SecondHand", "Cancer"], YES_NO))
    model.add_edge("ParentsSmoke", [0.3, 0.7])
    model.add_edge("Smokes", [[0.4, 0.6], [0.2, 0.8]], given="ParentsSmoke")
    model.add_edge("SecondHand", [[0.8, 0.2], [0.3, 0.7]], given="ParentsSmoke")
    cancer = [[[0.6, 0.4], [0.4, 0.6]], [[0.1, 0.9], [0.01, 0.99]]]
    model.add_edge("Cancer", cancer, given=["Smokes", "SecondHand"])
    return model


def with_study():
    model = network()
    model.add_variable("Tans", YES_NO)
    model.add_edge("Cancer", [[0.1, 0.9], [0.01, 0.99]], given="Tans", name="study")
    return model


if __name__ == "__main__":
    for title, model in ("The network", network()), ("With a study of tanning beds", with_study()):
        solution = model.solve()
        print(f"{title}: inconsistency {solution.inconsistency:.4f}")
        print(f"  P(cancer) = {solution.marginal('Cancer')[0]:.4f}")
    print(f"  ruled out by the limit: {solution.excluded}")
    print(f"  P(tans) at gamma 0.1 = {model.solve(gamma=0.1).marginal('Tans')[0]:.4f}")
