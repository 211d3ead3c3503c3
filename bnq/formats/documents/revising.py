"""From the tree of a document to the tree of a network that was made from it.

Each part is compared with the one that the document gave, key by key, in the plain writer's
spelling. A key that is the same there stays as it was typed, and any other takes that spelling.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

from bnq.formats.documents.mentions import (
    Respelling,
    condition_in,
    formula_in,
    rows_key,
    rule_of,
    starts_in,
    starts_like,
    vocabulary_of,
)
from bnq.formats.documents.rows import RowWriter
from bnq.formats.documents.splicing import YamlText
from bnq.formats.documents.trees import Tree
from bnq.formats.draft import Draft
from bnq.formats.readers.yaml.schema import definitions
from bnq.formats.readers.yaml.scopes import TOP, Scope, rejoined
from bnq.formats.readers.yaml.tree import SECTIONS, tree_of
from bnq.formats.writers.yaml import write_details, write_part
from bnq.model.formulas import text
from bnq.model.network import Network
from bnq.model.variables import Utility, Variable
from bnq.temporal.template import base_of

Part = Variable | Utility
Path = tuple[str, ...]  # the keys that lead to a value

_DOMAIN_KEYS = ("states", "ranges", "values", "means", "whole", "unit")


def section_of(part: Part) -> str:
    if isinstance(part, Utility):
        return "utilities"
    return "decisions" if part.is_decision else "variables"


def plain_entry(network: Network, part: Part) -> Tree:
    """The keys that the plain writer gives a part."""
    return _tree_in(write_part(network, part))


def _tree_in(lines: Iterable[str]) -> Tree:
    return YamlText("\n".join([*lines, ""]) or "{}").tree


def places_in(tree: Tree, network: Network) -> dict[Path, list[tuple[str, Scope]]]:
    """For each definition in the network's tree, the full name and scope of each of its parts."""
    top = Scope({name: parameter.value for name, parameter in network.parameters.items()})
    if "instances" not in tree:
        sections = [section for section in tree if section in SECTIONS]
        return {(section, name): [(name, top)] for section in sections for name in tree[section]}
    fields: Any = tree_of(tree)
    places: dict[Path, list[tuple[str, Scope]]] = {}
    for section, name, _, scope in definitions(Draft(""), fields, top):
        path: Path = (section, name[len(scope.prefix) :] or "self")
        if scope.template:
            path = ("templates", scope.template, *path)
        places.setdefault(path, []).append((name, scope))
    return places


def value_at(tree: Tree, path: Path) -> Tree:
    for key in path:
        tree = tree[key]
    return tree


def with_values(tree: Tree, values: dict[Path, Tree]) -> Tree:
    """A copy of the tree with these values, which shares all that stays. None removes its key."""
    if () in values:
        return values[()]
    below: dict[str, dict[Path, Tree]] = {}
    for path, value in values.items():
        below.setdefault(path[0], {})[path[1:]] = value
    changed = {key: with_values(tree.get(key) or {}, inner) for key, inner in below.items()}
    return {key: value for key, value in (tree | changed).items() if value is not None}


def revised(tree: Tree, old: Network, new: Network, is_structure: bool) -> Tree:
    """`tree` gave `old`. If it `is_structure`, the tables and states of `old` may not be in it.

    A template takes the changes of one instance. The caller finds out whether they suit the others.
    """
    old_parts, new_parts = ({part.name: part for part in network.parts} for network in (old, new))
    with_new_states = {
        v.name for v in new.variables if v.name in old and old[v.name].domain != v.domain
    }

    def may_have_changed(part: Part) -> bool:
        """A part's text can come to mean something else when a parent gets other states."""
        parents = [base_of(p) for version in (part, *part.timing.start) for p in version.parents]
        return (
            is_structure or part != old_parts[part.name] or not with_new_states.isdisjoint(parents)
        )

    changes: dict[Path, Tree] = {}
    written = set[str]()
    for path, instances in places_in(tree, old).items():
        staying = [
            (new_parts[name], scope)
            for name, scope in instances
            if name in new_parts and section_of(new_parts[name]) == path[-2]
        ]
        written.update(part.name for part, _ in staying)
        changed = [(part, scope) for part, scope in staying if may_have_changed(part)]
        if not staying:
            changes[path] = None
        elif changed:
            # Where two inputs are the same variable, an instance shows only some of the rows.
            part, scope = max(changed, key=lambda instance: len(instance[0].parents))
            entry = value_at(tree, path) or {}
            changes[path] = _Reviser(old, new, scope, entry).entry(old_parts[part.name], part)
    for part in new.parts:
        if part.name not in written:
            changes[section_of(part), part.name] = plain_entry(new, part)
    tree = with_values(tree, changes)
    if list(old_parts) != list(new_parts):
        order = {name: position for position, name in enumerate(new_parts)}
        for section in [section for section in SECTIONS if tree.get(section)]:
            tree[section] = dict(sorted(tree[section].items(), key=lambda pair: order[pair[0]]))
        tree = {key: value for key, value in tree.items() if value != {} or key not in SECTIONS}
    return _with_changes(tree, _tree_in(write_details(old)), _tree_in(write_details(new)))


def _with_changes(written: Tree, old: Tree, new: Tree) -> Tree:
    """The `written` keys, with what differs between `old` and `new` carried over.

    A key that is new goes after the one that it follows in `new`, but `fitted` goes last.
    """
    pairs = [
        (key, new[key] if key in new and new[key] != old.get(key) else value)
        for key, value in written.items()
        if key in new or key not in old
    ]
    position = 0
    for key, value in new.items():
        if key not in written and value != old.get(key):
            pairs.insert(len(pairs) if key == "fitted" else position, (key, value))
        position = max([position, *[n + 1 for n, pair in enumerate(pairs) if pair[0] == key]])
    return dict(pairs)


def _as_spelt(written: Tree, before: Tree, after: Tree, old: Part, new: Part) -> Tree:
    """The list `after`, in which each number that stays is spelt as it was `written`.

    So `2 * rate` goes on following its parameter when the states are put in another order. Equal
    numbers may be spelt differently, and then each state keeps the spelling that it had.
    """
    assert isinstance(old, Variable)
    assert isinstance(new, Variable)
    cells = rejoined(written)
    spellings = [dict(zip(before, cells)).get(number, number) for number in after]
    by_state = dict(zip(zip(old.states, before), cells))
    for position, state_and_number in enumerate(zip(new.states, after)):
        spellings[position] = by_state.get(state_and_number, spellings[position])
    return spellings


class _Reviser:
    """Revises the `entry` of one definition, whose names are read in `scope`."""

    def __init__(self, old: Network, new: Network, scope: Scope, entry: Tree) -> None:
        self._old, self._new, self._scope, self._entry = old, new, scope, entry

    def entry(self, old: Part, new: Part) -> Tree:
        """The written entry, changed so that it gives the part `new` in place of `old`.

        `before` and `after` are the plain writer's keys for the two. Setting a key of `before` to
        None makes it count as changed, so that `after` decides it.
        """
        before, after = self._plain(self._old, old), self._plain(self._new, new)
        if isinstance(new, Variable) and not self._entry.keys() & {*_DOMAIN_KEYS[:3], "formula"}:
            before |= dict.fromkeys(_DOMAIN_KEYS)  # Cases gave it its states.
        for key in ("ranges", "values", "means"):
            is_in_all = all(keys.get(key) for keys in (self._entry, before, after))
            if isinstance(new, Variable) and is_in_all and before[key] != after[key]:
                after[key] = _as_spelt(self._entry[key], before[key], after[key], old, new)
        before["start"] = None
        if "start" in after and "start" in self._entry:
            versions = starts_in(after["start"], new)
            for step, (written, plain_before, old_version, new_version) in enumerate(
                zip(
                    starts_in(self._entry["start"], old),
                    starts_in(self._plain(self._old, old)["start"], old),
                    old.timing.start,
                    new.timing.start,
                )
            ):
                versions[step] = self._version(
                    written, plain_before, versions[step], old_version, new_version
                )
            after["start"] = starts_like(self._entry["start"], versions, new)
        return self._version(self._entry, before, after, old, new)

    def _version(self, written: Tree, before: Tree, after: Tree, old: Part, new: Part) -> Tree:
        """Revise the keys that a part and each of its starts have: parents, rows and formula."""
        before, after = dict(before), dict(after)
        for key in (rows_key(new), "noisy_max"):
            before[key] = None  # The written rows themselves tell whether they still hold.
            if key in after and key in written:
                old_states = old.states if isinstance(old, Variable) else ()
                writer = RowWriter(
                    self._new, new, old_states, self._scope, lambda label: self._label(label, new)
                )
                after[key] = writer.revised(written[key], after[key])
        if "formula" in after and "formula" in written:
            before["formula"] = after["formula"] if self._still_holds(written, new) else None
        if "parents" in after and "parents" not in written:
            entry = _with_changes(written, before, after)
            before["parents"] = after["parents"] if self._implies_parents(entry, new) else None
        return _with_changes(written, before, after)

    def _still_holds(self, entry: Tree, part: Part) -> bool:
        """Whether the written formula is still the part's.

        One such as `Level>=mid` changes its meaning when those states are reordered.
        """
        formula = formula_in(entry["formula"], vocabulary_of(self._new, part.parents, self._scope))
        rule = rule_of(part)
        return bool(formula and rule and text.written(formula) == rule.text)

    def _implies_parents(self, entry: Tree, part: Part) -> bool:
        """Whether its labels or its formula name the parents, in their order."""
        vocabulary = vocabulary_of(self._new, part.parents, self._scope)._replace(every=())
        is_formula = "formula" in entry
        texts = (
            [entry["formula"]] if is_formula else entry.get("noisy_max") or entry[rows_key(part)]
        )
        named: dict[str, None] = {}
        for typed in texts:
            expression = (formula_in if is_formula else condition_in)(typed, vocabulary)
            named |= dict.fromkeys(expression.names() if expression else ())
            if len(named) == len(part.parents):
                break
        return tuple(named) == part.parents

    def _plain(self, network: Network, part: Part) -> Tree:
        """The plain writer's keys for the part, in the names that this definition uses."""
        entry = plain_entry(network, part)
        return (
            self._localising.of_definition(entry, part, network, TOP)
            if self._scope.prefix
            else entry
        )

    def _label(self, label: str, part: Part) -> str:
        """A label in the network's full names, respelt in the names that this definition uses."""
        if not self._scope.prefix:
            return label
        rows = self._localising.of_definition({"noisy_max": {label: []}}, part, self._new, TOP)
        return str(*rows["noisy_max"])

    @cached_property
    def _localising(self) -> Respelling:
        return Respelling(lambda name, _: self._local_name(name), lambda _, state: state)

    def _local_name(self, full_name: str) -> str:
        """What the template calls a variable. Of several names, one that the definition uses is
        best.
        """
        scope = self._scope
        heads = {"self": scope.prefix[:-1], "": scope.prefix, **scope.inputs}
        spellings: Sequence[str] = [
            head + full_name[len(full_head) :]
            for head, full_head in heads.items()
            if full_name.startswith(full_head)
        ]
        spellings = [name for name in (*spellings, full_name) if scope.full_name(name) == full_name]
        used = [name for name in spellings if name in str(self._entry)]
        return (*used, *spellings, full_name)[0]
