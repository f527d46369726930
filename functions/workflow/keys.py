"""Where things lie in the bucket. The template grants access, and sets lifetimes, by the first segment."""


def job(run: str) -> str:
    return f"jobs/{run}/job.json"


def section(run: str, stack: int) -> str:
    return f"jobs/{run}/{stack}.json"


def source(run: str) -> str:
    return f"sources/{run}/source.zip"


def base_outline(run: str) -> str:
    return f"jobs/{run}/base.zip"


def source_outline(run: str) -> str:
    return f"jobs/{run}/source.zip"


def evaluation(run: str, stack: int) -> str:
    return f"results/{run}/{stack}.json"


def evaluated_plan(run: str, stack: int) -> str:
    return f"results/{run}/{stack}.plan"


def plan_folder(repository: str, run: str, stack: int) -> str:
    return f"plans/{repository}/{run}/{stack}"


def review(repository: str, run: str, stack: int) -> str:
    return f"reviews/{repository}/{run}/{stack}.json"


def apply_folder(repository: str, unique: str) -> str:
    return f"applies/{repository}/{unique}"
