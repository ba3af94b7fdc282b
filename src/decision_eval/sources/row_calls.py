"""A tool call in a plain row, as we and other evaluation tools spell it."""

from typing import Any

from decision_eval.base.errors import InputError
from decision_eval.sources.row_keys import normal_key
from decision_eval.traces.blocks import ARGUMENTS, CALL_ID, TOOL_NAME, call_id, tool_output
from decision_eval.traces.model import ToolCall
from decision_eval.traces.values import as_dict, as_text, decoded_or_text, first, is_empty, withheld

_NAME = (*map(normal_key, TOOL_NAME), "tool", "function_name")
_ARGUMENTS = (*ARGUMENTS, "tool_input", "tool_args", "inputs", "params", "kwargs")
_RESULT = ("result", "output", "response", "observation", "tool_result", "tool_output", "return_value", "content")
_ERROR = ("error", "error_message", "exception")
_LABELS = {
    *map(normal_key, CALL_ID),
    *("type", "index", "description", "reasoning", "log", "status", "is_error", "time", "timestamp"),
}
_KNOWN = {*_NAME, *_ARGUMENTS, *_RESULT, *_ERROR, *_LABELS}


def read_row_call(value: Any, place: int) -> ToolCall:
    fields = _flattened(as_dict(value))
    name = first(fields, _NAME)
    if not isinstance(name, str) or not name:
        raise InputError('each of `tool_calls` needs a name, as in {"name": "search", "arguments": {}}')
    arguments, result, error = (_one(fields, keys) for keys in (_ARGUMENTS, _RESULT, _ERROR))
    if arguments is None or result is None:  # so an unknown key may be what holds them
        for key, inner in fields.items():
            if key not in _KNOWN and isinstance(inner, str | list | dict) and inner:
                raise InputError(f"a tool call has no field `{key[:40]}`; use `name`, `arguments`, `result` or `error`")
    outcome = None if result is None else tool_output(result)
    text = outcome.text if outcome else None
    if error or (outcome and outcome.failed) or fields.get("is_error") is True or fields.get("status") == "error":
        message = None if error is True else error
        error = "\n".join(as_text(part) for part in (text, message) if part) or "failed"
        text = None
    description = fields.get("description")
    given = {} if arguments is None else decoded_or_text(arguments)
    return ToolCall(
        name=as_text(name),
        arguments=None if withheld(arguments) else given,
        arguments_cut=withheld(arguments),
        result=text,
        error=error or None,
        description=None if description is None else as_text(description).strip(),
        proposed=result is None and not error,
        call_id=call_id(as_dict(value)),
        start=place,
        end=place + 1,
    )


def _flattened(value: dict[str, Any]) -> dict[str, Any]:
    """OpenAI and Bedrock put the name and the arguments one level down."""
    fields = {}
    for key, inner in value.items():
        if key in ("function", "toolUse", "functionCall") and isinstance(inner, dict):
            fields.update({normal_key(name): item for name, item in inner.items()})
        else:
            fields["name" if key == "function" else normal_key(key)] = inner
    return fields


def _one(fields: dict[str, Any], keys: tuple[str, ...]) -> Any:
    """The value under any of the keys. If several differ, such as `args` and `kwargs`, all of them."""
    filled = {key: fields[key] for key in keys if not is_empty(fields.get(key))}
    if len({as_text(decoded_or_text(value)) for value in filled.values()}) > 1:
        return filled
    return next(iter(filled.values())) if filled else first(fields, keys)
