import io
import json
import os
import zipfile
from itertools import groupby

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from cellsense.core.assets import MODELS
from cellsense.core.errors import InputError
from cellsense.core.process import ONE_THREAD
from cellsense.inference import archives
from tests.harness import receive, wait_for


def own_network(path, electrodes=19, weights_in=None):
    """Always answers +x. With `weights_in`, it asks for its weights from that file."""
    answer = numpy_helper.from_array(np.float32([[1, 0, 0]]), "answer")
    if weights_in:
        onnx.external_data_helper.set_external_data(answer, weights_in, 0, 12)
        answer.ClearField("raw_data")
    counts = helper.make_tensor_value_info("counts", TensorProto.FLOAT, [1, 2, electrodes + 1])
    direction = helper.make_tensor_value_info("direction", TensorProto.FLOAT, [1, 3])
    node = helper.make_node("Identity", ["answer"], ["direction"])
    graph = helper.make_graph([node], "own", [counts], [direction], [answer])
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    path.write_bytes(model.SerializeToString())
    return path


def test_a_users_onnx_file_goes_live_with_no_gap_survives_a_kill_and_rolls_back(cell, tmp_path):
    name = "Zoë's <b>own"
    cell.call("models/add", pipeline="force", name=name, upload=cell.upload(own_network(tmp_path / "own.onnx")))
    with cell.stream("force", "finger", max_queue=None) as stream:
        messages = receive(stream, 10)
        assert cell.call("models/activate", pipeline="force", name=name)["previous"] == "biotac"
        while not (messages[-1].get("model") == name and messages[-1]["contact"]):
            messages += receive(stream, 1)
    results = [message for message in messages if message["topic"] == "force"]
    assert results[-1]["direction"] == [1, 0, 0]
    assert [model for model, _ in groupby(result["model"] for result in results)] == ["biotac", name]
    assert {message["t_s"] for message in messages} == {result["t_s"] for result in results if result["status"] == "ok"}

    cell.kill()
    assert cell.start().result("force")["model"] == name
    assert "is live" in cell.post("models/remove", pipeline="force", name=name).json()["error"]
    assert cell.call("models/rollback", pipeline="force")["active"] == "biotac"
    assert cell.post("models/rollback", pipeline="force").status_code == 409
    copy = cell.http.get("/api/v1/models/download", params={"pipeline": "force", "name": name}).content
    assert f"{name}/card.json" in zipfile.ZipFile(io.BytesIO(copy)).namelist()
    cell.call("models/remove", pipeline="force", name=name)
    assert [model["name"] for model in cell.call("models/list", pipeline="force")["models"]] == ["biotac"]


def test_a_bad_model_is_refused_with_its_cause_and_the_old_one_keeps_running(cell, tmp_path):
    (tmp_path / "junk.onnx").write_text("not a network")
    (tmp_path / "junk.zip").write_text("not an archive")
    with zipfile.ZipFile(tmp_path / "other.zip", "w") as archive:
        archive.writestr("card.json", json.dumps({"pipeline": "cursor"}))
    with zipfile.ZipFile(tmp_path / "escape.zip", "w") as archive:
        archive.writestr("../../escaped", "x")
    for upload, cause in [
        (tmp_path / "junk.onnx", "not a usable ONNX file"),
        (own_network(tmp_path / "wide.onnx", 24), "'counts' has shape [1, 2, 25]; expected [1, 2, 20]"),
        (own_network(tmp_path / "nosy.onnx", weights_in="cell.toml"), "not a usable ONNX file"),
        (tmp_path / "junk.zip", "cannot be unpacked"),
        (tmp_path / "other.zip", "is a model for cursor"),
        (tmp_path / "escape.zip", "points outside its folder"),
    ]:
        assert (
            cause in cell.post("models/add", pipeline="force", name="bad", upload=cell.upload(upload)).json()["error"]
        )
    assert cell.post("models/add", pipeline="force", name="../up", upload="x").status_code == 422
    assert not list(tmp_path.rglob("escaped"))
    assert cell.wait_for_result("force")["model"] == "biotac"


def test_a_live_model_that_was_damaged_on_disk_is_a_fault_that_rollback_mends(cell, model_zip):
    cell.call("models/add", pipeline="force", name="copy", upload=cell.upload(model_zip))
    cell.call("models/activate", pipeline="force", name="copy")
    cell.stop()
    (cell.state / "models/force/copy/direction.onnx").write_text("rot")
    assert "copy/direction.onnx" in cell.start().wait_for_result("force", "fault")["detail"]
    cell.call("models/rollback", pipeline="force")
    cell.wait_for_result("force")


def test_a_job_shows_why_it_failed_and_can_be_cancelled(cell, tmp_path):
    (tmp_path / "presses.csv").write_text("t_s,pdc\n0,1\n")
    request = {"pipeline": "force", "name": "new", "uploads": [cell.upload(tmp_path / "presses.csv")]}
    first = cell.call("jobs/start", **request)
    assert cell.post("jobs/start", **request).status_code == 409
    trainer = wait_for(lambda: [child for child in cell.children() if "train" in child.cmdline()])[0]
    wait_for(lambda: trainer.nice() == 19)
    assert [trainer.environ().get(name) for name in ONE_THREAD] == [os.environ.get(name) for name in ONE_THREAD]
    assert cell.call("jobs/cancel", id=first["id"])["state"] == "cancelled"
    assert not trainer.is_running()
    cell.call("jobs/start", **request)
    job = wait_for(lambda: (job := cell.status()["job"])["state"] != "running" and job, 150)
    assert job["state"] == "failed"
    assert "presses.csv" in job["error"]


def test_an_archive_that_unpacks_past_the_limit_is_refused_unread(tmp_path):
    with pytest.raises(InputError, match="past the limit"):
        archives.unpack(io.BytesIO(archives.pack(MODELS / "force/biotac")), tmp_path, max_bytes=100)
    assert not list(tmp_path.iterdir())


def test_shipped_models_fit_their_budget_and_say_where_they_came_from():
    assert sum(path.stat().st_size for path in MODELS.rglob("*") if path.is_file()) < 25_000_000
    cards = [json.loads(path.read_text()) for path in MODELS.glob("*/*/card.json")]
    assert len(cards) == 8
    for card in cards:
        assert card["command"].startswith(f"cellsense train {card['pipeline']}")
        assert all(card[key] for key in ("inputs", "preprocessing", "data", "scores"))
