import json
import shlex
import subprocess
import sys
import time
import warnings

import pytest

import learned
from learned.cli import main
from tests.learned.helpers import ENVIRONMENT, QUICK, same_weights

OPTIONS = [f"--set={name}={value}" for name, value in QUICK.items()]


@pytest.fixture
def icpe(monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(tmp_path)

    def call(*words):
        monkeypatch.setattr(sys, "argv", ["icpe", *words])
        with pytest.raises(SystemExit) as stop, warnings.catch_warnings():
            main()
        return stop.value.code or 0, *capsys.readouterr()

    return call


def test_a_killed_run_resumes(icpe, tmp_path):
    words = ["train", "BinarySearch(4)", "--budget=2", *OPTIONS, "--set=rounds=150"]
    command = [sys.executable, "-m", "learned", *words, "--checkpoint-seconds=0"]
    with subprocess.Popen(command, env=ENVIRONMENT) as process:
        while (
            process.poll() is None and not (tmp_path / "icpe-run/checkpoint.safetensors").exists()
        ):
            time.sleep(0.01)
        process.kill()
    assert not (tmp_path / "icpe-run/agent.safetensors").exists()
    first_round = (tmp_path / "icpe-run/metrics.jsonl").read_text().splitlines()[0]

    status, out, err = icpe(*words)
    assert status == 0
    assert "Saved in" in out
    assert "100%" in err
    rounds = (tmp_path / "icpe-run/metrics.jsonl").read_text().splitlines()
    assert (len(rounds), rounds[0]) == (150, first_round)


@pytest.mark.parametrize("rule", ["i-ids", [2, 0]], ids=str)
def test_an_agents_command_makes_it_again(icpe, rule):
    task = learned.BernoulliBandit(3, prior=learned.Beta(2, 2))
    agent = learned.train(task, budget=2, rule=rule, seed=3, **QUICK)
    assert icpe(*shlex.split(agent.command)[1:])[0] == 0
    assert same_weights(learned.load("icpe-run"), agent)


def test_evaluate_prints_figures_with_intervals(icpe):
    figures = json.loads(icpe("evaluate", "binary-search-8", "--episodes=500", "--json")[1])
    assert figures["accuracy"]["mean"] == 1
    assert figures["samples"]["low"] < 2.125 < figures["samples"]["high"]
    assert "500 episodes" in icpe("evaluate", "binary-search-8", "--episodes=500")[1]
    assert "icpe train 'BinarySearch(size=8)' --delta 0.01 --seed 0" in icpe("presets")[1]


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("train binary-search --budget 2", 2, "is not a task, such as BinarySearch(8)"),
        ("train Room() --budget 2 --set seed=1", 2, "no setting seed"),
        ("train Room() --budget 2 --set rounds", 2, "rounds must be a whole number"),
        ("train Room() --budget 2 --device cuda:99", 2, "cuda:99 was asked for"),
        ("train Room() --budget 2 --set learning_rate=1e6", 1, "diverged"),
        ("evaluate nowhere", 2, "nowhere: No such file"),
        ("evaluate binary-search-8 --task BinarySearch(16)", 2, "is for BinarySearch(size=8)"),
        ("evaluate bernoulli-4 --task GaussianBandit(4)", 2, "is for BernoulliBandit"),
        ("evaluate bernoulli-4 --task BernoulliBandit(4,Closest(0.5))", 2, "is for Bernoulli"),
        ("evaluate binary-search-8 --episodes 0", 2, "episodes must be"),
    ],
)
def test_an_error_is_one_line(icpe, line, status, message):
    found, out, err = icpe(*line.split())
    assert (found, out) == (status, "")
    assert err.splitlines()[-1].startswith("icpe: ")
    assert message in err.splitlines()[-1]


@pytest.mark.parametrize(
    ("program", "status"), [("import icpe_command; icpe_command.main()", 2), ("import learned", 1)]
)
def test_without_torch_the_extra_is_named(program, status):
    code = f"import sys; sys.modules['torch'] = None; {program}"
    done = subprocess.run(
        [sys.executable, "-c", code], env=ENVIRONMENT, capture_output=True, text=True
    )
    assert done.returncode == status
    assert 'pip install ".[learned]"' in done.stderr
    assert ("Traceback" in done.stderr) == (status == 1)


def test_compare_prints_what_the_function_returns(icpe):
    agent, means = learned.pretrained("bernoulli-4"), [[0.7, 0.5, 0.4, 0.2], [0.1, 0.2, 0.9, 0.3]]
    words = ["compare", "bernoulli-4", "--rules=kkt-ids", "--runs=50"]
    given = [f"--means={','.join(map(str, row))}" for row in means]
    expected = learned.compare(agent, list(map(agent.task.model, means)), rules="kkt-ids", runs=50)
    assert icpe(*words, *given) == (0, f"{expected}\n", "")

    found = json.loads(icpe(*words, *given, "--json")[1], parse_constant=pytest.fail)
    assert found["rules"]["icpe"]["errors"] == expected.agent.errors.tolist()
    assert found["rules"]["kkt-ids"]["efficiency"] == expected.rules["kkt-ids"].efficiency._asdict()
    assert (found["version"], found["bound"], found["means"]) == (1, None, means)

    drawn = json.loads(icpe(*words, "--prior=Uniform(0, 0.1)", "--instances=5", "--json")[1])
    assert max(map(max, drawn["means"])) < 0.1


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["bernoulli-4", "--means=0.1,0.2"], "4 arms, but there are 2 means"),
        (["bernoulli-4", "--means=0.1,0.2,0.3,2"], "between 0 and 1"),
        (["bernoulli-4", "--prior=Room()"], "is not a prior"),
        (["bernoulli-4", "--prior=Uniform()", "--means=1"], "not both"),
        (["room"], "no allocation problem"),
    ],
)
def test_compare_names_what_does_not_match(icpe, words, message):
    status, out, err = icpe("compare", *words)
    assert (status, out) == (2, "")
    assert message in err
