import pytest

from package.checkpoint.shards import FIRST, PLACES, SECOND, STATE, write_index


@pytest.fixture
def folder(tmp_path):
    import safetensors.numpy  # not at the top: a free-threaded Python has no wheel of it

    folder = tmp_path / "model"
    folder.mkdir()
    for shard in (FIRST, SECOND):
        arrays = {name: STATE[name] for name in STATE if PLACES[name] == shard}
        safetensors.numpy.save_file(arrays, folder / shard, {"format": "np"})
    write_index(folder, PLACES)
    (folder / "._model.safetensors").write_text("what macOS leaves on a shared disk")
    return folder
