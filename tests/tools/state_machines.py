"""Has moto run state machines, and gives it the two calls about them that the AWS provider makes and it lacks."""

from moto.core.config import default_user_config
from moto.core.responses import ActionResult
from moto.stepfunctions.responses import StepFunctionResponse


def validate_state_machine_definition(_: StepFunctionResponse) -> ActionResult:
    """moto parses the definition when the machine is made."""
    return ActionResult({"result": "OK", "diagnostics": []})


def list_state_machine_versions(_: StepFunctionResponse) -> ActionResult:
    return ActionResult({"stateMachineVersions": []})


def run_state_machines() -> None:
    default_user_config["stepfunctions"] = {"execute_state_machine": True}
    for call in (validate_state_machine_definition, list_state_machine_versions):
        setattr(StepFunctionResponse, call.__name__, call)
