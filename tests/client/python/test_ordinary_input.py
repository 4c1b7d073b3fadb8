"""Specs and credentials as people bring them to Python."""

import warnings

import numpy as np
import pytest

tw = pytest.importorskip("tensorwell")


def test_other_libraries_spellings_print_as_ours():
    ours = tw.Tensor(3, "float32", "normal(1,2)")
    assert tw.Tensor(3, "np.float32", tw.Distribution("normal", loc=1, scale=2)) == ours
    assert tw.Tensor(3, "<f4", tw.Distribution("normal", 1, std=2)).recipe == ours.recipe
    with pytest.raises(ValueError, match="give scale=0.25"):
        tw.Tensor(3, dist=tw.Distribution("gamma", 2, rate=4))
    with pytest.raises(ValueError, match="big-endian"):
        tw.Tensor(3, np.dtype(">f4"))


def test_a_name_that_caught_a_comma_keeps_its_stream_and_warns_at_the_call(tmp_path):
    with pytest.warns(UserWarning, match='name is "a,"') as caught:
        tensor = tw.Tensor.from_recipe("f32[3] name=a, seed=1")
    assert caught[0].filename == __file__
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert tensor == tw.Tensor(3, name="a,", seed=1) == tw.Tensor.from_recipe(tensor.recipe)
    with pytest.warns(UserWarning, match="curly quotes"):
        tw.write_dataset({"tensors": {"x": "f32[3] name=“a”"}}, tmp_path)


def test_a_profile_brings_its_engine_to_a_printed_recipe():
    printed = tw.Tensor(3, dist="uniform", seed=42).recipe
    wanted = tw.Tensor(3, dist="uniform", seed=42, profile="torch")
    assert tw.Tensor.from_recipe(printed, profile="torch") == wanted
    assert tw.Tensor.from_recipe("\ufeff" + printed).recipe == printed


def test_a_server_agrees_about_negative_zero(server):
    remote = tw.Tensor(3, profile="jax(key_path=[-0])", server=server.address)
    assert remote.digest() == tw.Tensor(3, profile="jax(key_path=[0])").digest()


def test_credentials_may_start_with_a_byte_order_mark(start_server, certificates, tmp_path):
    (tmp_path / "token").write_bytes("open-sesame\r\n".encode("utf-8-sig"))
    (tmp_path / "ca.pem").write_text(certificates.ca.read_text(), "utf-8-sig")
    started = start_server("--token-file", tmp_path / "token", *certificates.server_flags())
    for token in ({"token_file": tmp_path / "token"}, {"token": "\ufeffopen-sesame\n"}):
        server = tw.Server(started.address, tls_ca=tmp_path / "ca.pem", **token)
        assert tw.Tensor(3, server=server).digest() == tw.Tensor(3).digest()
