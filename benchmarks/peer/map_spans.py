"""What AWS's span mapper makes of each trace, filtered by trace id as AWS's adapter does. JSON in, JSON out."""

import json
import logging
import sys

from bedrock_agentcore.evaluation.custom_code_based_evaluators.third_party.span_mappers import map_spans

logging.disable()


def mapped(spans):
    try:
        turn = map_spans(spans)
    except Exception:
        return None
    return turn.input, turn.actual_output, [tool["name"] for tool in turn.tools_called or ()]


json.dump([mapped(spans) for spans in json.load(sys.stdin)], sys.stdout)
