"""The structure of a network over time, in its compact form."""

from bnq.analysis.structure import Relatives, Structure, free_parameters, joint_size, structure_of
from bnq.errors import counted
from bnq.query.name_lists import Listed
from bnq.temporal.network import TemporalNetwork
from bnq.temporal.template import reach, start_name, step_of


def structure_over_time(network: TemporalNetwork, variables: Listed) -> Structure:
    """A step's relatives in other steps are marked by their lags, unless a step is named."""
    typed = variables.split(",") if isinstance(variables, str) else list(map(str, variables))
    if named_steps := network.steps_named(name.strip(" \"'") for name in typed):
        has_end = any(part.timing.terminal for part in network.parts)
        steps = network.steps if has_end else max(named_steps, network.steps or 0)
        return structure_of(network.unrolled(steps), variables)
    # In this step every variable has its usual parents, and all its children have been unrolled.
    now = max(max(reach(part), len(part.timing.start)) for part in network.parts)
    unrolled = structure_of(network.unrolled(2 * now + 1))
    template = structure_of(network.template, variables)

    def marked_by_lag(names: list[str], is_once: bool) -> list[str]:
        marked = [
            name if step is None or is_once else f"{name}@t{step - now:+}".removesuffix("@t+0")
            for name, step in map(step_of, names)
        ]
        return list(dict.fromkeys(marked))

    parameters = {
        variable.name: sum(map(free_parameters, (variable, *variable.timing.start)))
        for variable in network.variables
    }
    families = {}
    for name in [name for name in template.variables if name in network]:
        is_once = name in unrolled.variables
        family = unrolled.variables[name if is_once else f"{name}@{now}"]
        families[name] = Relatives(
            family.states,
            list(network[name].parents),
            marked_by_lag(family.children, is_once),
            marked_by_lag(family.markov_blanket, is_once),
            family.kind,
            parameters[name],
        )
    starts = {
        variable.name: [start_name(variable.name, n) for n in range(len(variable.timing.start))]
        for variable in network.variables
    }
    return Structure(
        network,
        sum(parameters.values()),
        *joint_size(network),
        families,
        template.utilities,
        network.template,
        f"over {counted(network.steps, 'step')}" if network.steps else "over time",
        {variable.name for variable in network.variables if variable.timing.static},
        starts,
    )
