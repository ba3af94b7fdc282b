"""The same job on AWS's own pieces: its decorator and span mapper, typesafe-sdk, and a boto3 DynamoDB client."""

import json
import os
import sys
from pathlib import Path

import boto3
from bedrock_agentcore.evaluation.custom_code_based_evaluators import EvaluatorOutput, custom_code_based_evaluator
from bedrock_agentcore.evaluation.custom_code_based_evaluators.third_party.span_mappers import map_spans
from typesafe_sdk import TypeSafeClient

model, table = TypeSafeClient(), boto3.client("dynamodb")
QUESTION = {"type": "noul", "instructions": "Is the answer supported by the context?"}


@custom_code_based_evaluator()
def handler(given, context):
    turn = map_spans([span for span in given.session_spans if span["traceId"] == given.target_trace_id])
    state = {"answer": turn.actual_output, "user": turn.input, "context": turn.retrieval_context}
    p = model.system_one(state=state, questions={"grounded": QUESTION}).answers["grounded"].noul
    table.put_item(TableName="records", Item={"pk": {"S": given.target_trace_id}, "p": {"N": str(p)}})
    return EvaluatorOutput(label="PASS" if p > 0.5 else "FAIL", value=p)


assert handler(json.loads(Path(sys.argv[1]).read_text()), None)["label"]
os._exit(0)  # Lambda does not pay for the interpreter's shutdown
