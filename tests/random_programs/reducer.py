"""Making a failing program smaller, by edits to its syntax tree that keep the same failure."""

import ast
import time


def reduced(source, still_fails, seconds):
    deadline, source = time.monotonic() + seconds, ast.unparse(ast.parse(source))
    tried, progress = {source}, True
    while progress:
        progress, number = False, 0
        while time.monotonic() < deadline and (candidate := _edited(source, number)) is not None:
            if candidate not in tried and (tried.add(candidate) or still_fails(candidate)):
                source, progress = candidate, True
            else:
                number += 1
    return source


def _edited(source, number):
    """The program after its edit `number`, or None if it has no more."""
    tree = ast.parse(source)
    edits = list(_edits(tree))
    if number >= len(edits):
        return None
    holder, key, replacement = edits[number]
    holder[key] = replacement
    while _drop_unused(tree.body[-1]):
        pass
    return ast.unparse(tree)


def _edits(tree):
    """Each edit as (container, key, new content), the ones that remove most first."""
    order = tree.body[0].value.elts
    if order[1].value:
        yield order, 1, ast.Constant(order[1].value - 1)
    nodes = list(ast.walk(tree.body[-1]))
    for results in tree.body[-1].body[-1].value.elts:
        yield from ((results.elts, slice(None), [item]) for item in results.elts)
        yield from ((results.elts, slice(k, k + 1), []) for k in range(len(results.elts)))
    for node in nodes:
        for field, child in ast.iter_fields(node):
            places = [(child, k) for k in range(len(child))] if isinstance(child, list) else [(vars(node), field)]
            for holder, key in places:
                yield from ((holder, key, operand) for operand in _operands(holder[key]))
            if isinstance(child, list) and (field == "keywords" or isinstance(node, ast.List)):
                yield from ((child, slice(k, k + 1), []) for k in range(len(child)))


def _operands(node):
    if isinstance(node, ast.BinOp):
        return [node.left, node.right]
    if isinstance(node, ast.Call):
        return [arg for arg in node.args[:3] if not isinstance(arg, (ast.Constant, ast.Lambda))]
    return [node.value] if isinstance(node, ast.Subscript) else []


def _drop_unused(function):
    nodes = list(ast.walk(function))
    used = {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)}

    def is_needed(statement):
        if isinstance(statement, ast.Assign):
            return any(getattr(node, "id", None) in used for node in ast.walk(statement.targets[0]))
        if isinstance(statement, ast.With):
            return any(map(is_needed, statement.body))
        return not isinstance(statement, ast.FunctionDef) or statement.name in used

    dropped = False
    for node in nodes:
        if isinstance(node, ast.FunctionDef) and not all(map(is_needed, node.body)):
            node.body, dropped = list(filter(is_needed, node.body)), True
    return dropped
