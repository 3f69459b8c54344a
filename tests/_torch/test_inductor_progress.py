import pytest
import torch

from graphmin_widget._torch import config, inductor_progress


def test_inductor_reports_both_milestones_and_can_be_stopped_before_it_builds():
    seen = []

    def enter(milestone):
        seen.append(milestone)
        if milestone == "run":
            raise inductor_progress.PastTheFailure

    with (
        config.patched(config.ALWAYS_COMPILE),
        inductor_progress.following(enter),
        pytest.raises(inductor_progress.PastTheFailure),
    ):
        torch.compile(lambda x: x @ x)(torch.ones(8, 8))
    assert seen == ["codegen", "run"]
