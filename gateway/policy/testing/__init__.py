"""Cases for a pack, written in TOML: facts in, verdict and rules out."""

from gateway.policy.testing.runner import Result, Run, find_case_files, run_cases

__all__ = ["Result", "Run", "find_case_files", "run_cases"]
