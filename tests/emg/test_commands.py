import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from cellsense.core.errors import InputError
from cellsense.inference.emg.adaptation import adapt, examples
from cellsense.inference.emg.files import read_holds, read_prompt, read_signal, split_holds
from cellsense.inference.emg.intents import USUAL_INTENTS
from cellsense.inference.emg.scoring import score_holds
from cellsense.inference.emg.signal import COLUMNS
from cellsense.inference.model import Model
from cellsense.simulator.emg.dataset import simulate
from cellsense.training.emg.evaluate import evaluate
from cellsense.training.emg.train import train
from tests.emg.rig import SHIPPED, backwards, changed, pipeline, rounds, write_cues, write_prompt
from tests.harness import cellsense

HOLDS = rounds(2)
PROMPT = HOLDS[1].steady_rows()[:150]
WITHOUT_TRAINING = (
    "import sys; sys.modules.update(torch=None, sklearn=None, onnx=None); from cellsense.app.cli import main; main()"
)


def test_one_short_hold_an_intent_fits_an_unusual_wearer_without_torch(tmp_path):
    cues = write_cues(tmp_path / "cues.csv", backwards(rounds(1, 1.5)))
    arguments = ["adapt", cues, "--out", tmp_path / "ada", "--extend", "generated"]
    subprocess.run([sys.executable, "-c", WITHOUT_TRAINING, *arguments], check=True, capture_output=True)
    assert score_holds(pipeline(), backwards(HOLDS)).accuracy < 0.4
    assert score_holds(pipeline(Model.load(tmp_path / "ada", "emg")), backwards(HOLDS)).accuracy > 0.98
    assert {path.name for path in (tmp_path / "ada").iterdir()} == {path.name for path in SHIPPED.folder.iterdir()}


def test_the_confusion_matrix_is_of_cues_that_were_not_fitted(tmp_path):
    adapted = adapt(HOLDS[:3] + backwards(HOLDS[3:]), SHIPPED, tmp_path, "Ada", "none", "")
    assert not adapted.checked.passed
    assert np.argmax(adapted.checked.matrix, axis=1).tolist() == [0, 2, 1]


@pytest.mark.parametrize(
    ("holds", "cause"),
    [
        ([*HOLDS[:2], *rounds(1, 1.0)[2:]], "no hold of 'close'"),
        (HOLDS[1:3], "one of them relax; found open, close"),
        (rounds(1, 1.5, intents=["relax", *"abcdefghijkl"]), "2 to 12 intents"),
        (changed(HOLDS, lambda counts: counts * (np.arange(8) != 6)), "emg6"),
    ],
)
def test_unusable_cues_are_refused_and_nothing_is_written(tmp_path, holds, cause):
    with pytest.raises(InputError, match=cause):
        adapt(holds, SHIPPED, tmp_path / "ada", "Ada", "none", "")
    assert not (tmp_path / "ada").exists()


def test_the_filters_first_rows_are_left_out_of_a_profile():
    holds = rounds(1, 1.5)
    jolted = changed(holds, lambda counts: np.vstack([np.full(8, 127), counts[1:]]))
    found, expected = (list(examples(each, "none", SHIPPED).values()) for each in (jolted, holds))
    np.testing.assert_allclose(found, expected, atol=0.2)


@pytest.mark.parametrize(
    "broken",
    [
        {"variation": [0.1] + [0.2] * 7},
        {"profile": {"wearer": "Ada", "centres": [[4] * 8] * 3, "covariance": [[0] * 8] * 8}},
    ],
)
def test_a_card_with_an_impossible_covariance_is_refused(broken):
    card = SHIPPED.card.model_copy(update={"parameters": SHIPPED.card.parameters | broken})
    with pytest.raises(InputError, match=r"card\.json.*positive definite"):
        pipeline(replace(SHIPPED, card=card))


@pytest.mark.parametrize(("last", "envelope"), [(-3, False), (400, True)])
def test_a_file_of_one_row_gets_one_answer(tmp_path, last, envelope):
    (tmp_path / "one.csv").write_text(f"t_s,emg0,emg1,emg2,emg3,emg4,emg5,emg6,emg7\n0,1,2,3,4,5,6,7,{last}\n")
    (sample,) = read_signal(tmp_path / "one.csv").samples()
    assert (sample.envelope, pipeline().process(sample)["status"]) == (envelope, "calibrating")


def test_generate_completes_a_prompt_and_writes_data_sets(tmp_path):
    lines = cellsense("generate", write_prompt(tmp_path / "p.csv", PROMPT), "--intent", "open", "--count", 2).lines
    samples = np.array([line["samples"] for line in lines])
    assert samples.shape == (2, 256, 8)
    assert (samples[:, :150] == PROMPT).all()

    done = cellsense(
        "generate", write_cues(tmp_path / "c.csv", HOLDS), "--cued", "--count", 2, "--out", tmp_path / "s.csv"
    )
    assert "100%" in done.stderr
    made = read_holds(tmp_path / "s.csv")
    assert [(hold.intent, len(hold.signal.counts)) for hold in made] == [
        (i, 256) for i in USUAL_INTENTS for _ in range(2)
    ]
    assert [result["intent"] for result in cellsense("infer", "emg", tmp_path / "s.csv").lines[255::256]] == [
        hold.intent for hold in made
    ]


def write_rows(path, times, counts):
    np.savetxt(path, np.column_stack([times, counts]), "%.10g", ",", header="t_s," + ",".join(COLUMNS), comments="")
    return path


@pytest.mark.parametrize("burst", [4, 8, 60])
def test_stamps_that_arrive_in_bursts_give_the_same_answers(tmp_path, burst):
    counts = np.concatenate([hold.signal.counts for hold in HOLDS[:3]])
    rows = np.arange(len(counts))
    even, bursts = (
        [result.get("probabilities") for result in map(pipeline().process, read_signal(path).samples())]
        for path in (
            write_rows(tmp_path / "even.csv", rows / 200, counts),
            write_rows(tmp_path / "bursts.csv", rows // burst * burst / 200 + rows % burst // 2 / 2000, counts),
        )
    )
    assert bursts == even and even[-1]["close"] > 0.9


def test_the_bands_own_envelope_is_read_at_50_hz(tmp_path):
    rows = np.concatenate([hold.signal.rows()[::2] for hold in HOLDS[:3]])
    path = write_rows(tmp_path / "envelope.csv", np.arange(len(rows)) / 50, rows)
    intents = [result.get("intent") for result in map(pipeline().process, read_signal(path).samples())]
    assert intents[22::150] == list(USUAL_INTENTS)  # within 0.44 s of the start, and of each change
    (hold,) = split_holds(read_signal(path)[:75], ["relax"] * 75)
    assert hold.holds_a_prompt


def test_chatemgs_files_open_as_they_are(tmp_path):
    header = ",gt,time_elapsed,current_time,current_task," + ",".join(f"emg{channel}" for channel in range(8))
    rows = [f"{row},{row // 4},{2.03 + row / 100},20240101,None,30,1200,40,41,42,43,44,{row}" for row in range(12)]
    (tmp_path / "p1.csv").write_text("\n".join([header, *rows]))
    holds = read_holds(tmp_path / "p1.csv")
    assert [(hold.intent, hold.signal.envelope) for hold in holds] == [(intent, True) for intent in USUAL_INTENTS]
    assert holds[0].signal.rows()[0].tolist() == [30, 999, 40, 41, 42, 43, 44, 0]


@pytest.mark.parametrize(
    ("reader", "step_s", "last", "message"),
    [
        (read_signal, 0.05, "1,open", "0.05 s apart; expected 0.005 s"),
        (read_signal, 0.005, "300,open", "row 4: emg7 is 300; expected a whole number in -128..127"),
        (read_signal, 0.01, "-3,open", "row 4: emg7 is -3"),
        (read_holds, 0.01, "1,=wave", "row 4: '=wave' cannot name an intent"),
        (read_prompt, 0.01, "1,open", "3 rows; a prompt has 150"),
    ],
)
def test_a_bad_file_is_refused_with_its_row_and_cause(tmp_path, reader, step_s, last, message):
    rows = [f"{row * step_s},1,2,3,4,5,6,7,{end}" for row, end in enumerate(["1,open", "1,open", last])]
    (tmp_path / "bad.csv").write_text("\n".join(["t_s,emg0,emg1,emg2,emg3,emg4,emg5,emg6,emg7,intent", *rows]))
    with pytest.raises(InputError, match=f"bad.csv.*{message}"):
        reader(tmp_path / "bad.csv")


def test_simulated_wearers_train_a_model_that_evaluate_compares(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("cellsense.inference.emg.adaptation.EXTRA_WINDOWS", 2)
    data, model = tmp_path / "data", tmp_path / "model"
    simulate(data, wearers=2, rounds=2, hold_s=3)
    train([data], model, against=SHIPPED.folder, steps=4, classifier_steps=40, layers=1, heads=1, width=8)
    report = json.loads(capsys.readouterr().out.splitlines()[-1])
    assert min(report["scores"]["accuracy"], report["scores"]["adapted_accuracy"]) > 0.9
    assert report["scores"].keys() == report["current_scores"].keys() == SHIPPED.card.scores.keys()

    evaluate(sorted(data.glob("subject02*")), model, tmp_path, windows=1)
    lines = list(map(json.loads, capsys.readouterr().out.splitlines()))
    tried = {(line["classifier"], line["real"], line["extension"]) for line in lines if "classifier" in line}
    assert len(tried) == 4 * 2 * 3
    assert {line["method"] for line in lines if "method" in line} == {"ours", "smoothed noise", "replayed prompt"}
    assert {path.name for path in tmp_path.glob("*.png")} == {"emg_completions.png", "emg_adaptation.png"}


def test_evaluate_scores_what_it_can_of_a_wearer_with_one_round(tmp_path, capsys):
    evaluate([write_cues(tmp_path / "cues.csv", HOLDS[:3])], plots=tmp_path, windows=0)
    lines = map(json.loads, capsys.readouterr().out.splitlines())
    assert [line["figure"] for line in lines if "figure" in line] == ["intent", "intent"]
