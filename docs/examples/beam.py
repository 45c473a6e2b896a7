import gnnattn


def beam(task, guide, width=4):
    """Keeps the `width` states of least V at each depth."""
    plans, layer = {task.initial_state: []}, [task.initial_state]
    while layer and not any(map(task.is_goal, layer)):
        reached = []
        for state in layer:
            for action in task.actions(state, prune=True):
                if (successor := task.successor(state, action)) not in plans:
                    plans[successor] = [*plans[state], action]
                    reached.append(successor)
        layer = [reached[i] for i in guide.values(reached).argsort()[:width]]
    return next((plans[state] for state in layer if task.is_goal(state)), None)


if __name__ == "__main__":
    problems = gnnattn.generate("gripper", [1, 2, 3], 1, "gripper")
    model = gnnattn.train("gripper/domain.pddl", problems, preset="attention", width=8, rounds=2, steps=300)
    print(gnnattn.solve(model, gnnattn.load_task("gripper/domain.pddl", problems[-1]), search=beam).summary())
