"""Plans in PyTorch modules, and their files in Hugging Face's loaders."""

import subprocess

import pytest
from support.relays import Replica

tw = pytest.importorskip("tensorwell")
torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
accelerate = pytest.importorskip("accelerate")

CONFIG = transformers.GPT2Config(n_layer=2, n_head=2, n_embd=16, vocab_size=99, n_positions=8)


def plan_for(module, dtype="float32", **options):
    shapes = {name: list(weight.shape) for name, weight in module.named_parameters()}
    return tw.Plan({name: f"{dtype}{shape} normal" for name, shape in shapes.items()}, **options)


def assert_has(module, plan):
    state = module.state_dict()
    for name, tensor in plan.to_torch().items():
        assert torch.equal(state[name], tensor.to(state[name].dtype)), name


@pytest.mark.parametrize("shard_bytes", [5000, "1GiB"])
def test_transformers_and_accelerate_load_a_checkpoint(tmp_path, shard_bytes):
    model = transformers.GPT2LMHeadModel(CONFIG)
    plan = plan_for(model, "bfloat16", format="checkpoint", shard_bytes=shard_bytes)
    tw.write_dataset(plan, tmp_path)
    CONFIG.save_pretrained(tmp_path)
    loaded, info = type(model).from_pretrained(tmp_path, output_loading_info=True)
    assert not any(info.values())
    assert_has(loaded, plan)
    accelerate.load_checkpoint_in_model(model, str(tmp_path))
    assert_has(model, plan)
    assert tw.verify_dataset(tmp_path)


def test_every_safetensors_file_loads(tmp_path, command_program):
    plan = tw.Plan({"odd": "int8[3]", "w": "float64[4,2]"}, format="safetensors")
    plan.save(tmp_path / "saved.safetensors")
    tw.write_dataset(plan, tmp_path / "rows")
    one = [command_program, "gen", "--recipe", plan["w"].recipe, "-o", tmp_path / "one.safetensors"]
    subprocess.run(one, check=True)
    paths = list(tmp_path.rglob("*.safetensors"))
    assert len(paths) == 4
    for path in paths:
        for load in accelerate.utils.load_state_dict, transformers.modeling_utils.load_state_dict:
            loaded = load(str(path))
            assert loaded and all(torch.equal(loaded[n], plan[n].to_torch()) for n in loaded)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("as_state", [False, True])
def test_fill_writes_in_place_and_keeps_ties(dtype, as_state):
    model = transformers.GPT2LMHeadModel(CONFIG)
    plan = plan_for(model, dtype)
    addresses = [weight.data_ptr() for weight in model.parameters()]
    target = model.state_dict() if as_state else model
    assert plan.fill(target) is target
    assert_has(model, plan)
    assert addresses == [weight.data_ptr() for weight in model.parameters()]
    assert model.lm_head.weight is model.transformer.wte.weight


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"1.bias": None}, "plan lacks '1.bias'"),
        ({"2.bias": "float32[2]"}, "module lacks '2.bias'"),
        ({"1.bias": "float32[1,2]"}, "'1.bias' has shape"),
        ({"1.bias": "int32[2]"}, "'1.bias'.*dtype"),
        ({"1.weight": "float32[2,2]"}, "tied"),
    ],
)
def test_a_refusal_changes_nothing(change, words):
    model = torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.Linear(2, 2))
    model[1].weight = model[0].weight
    before = model[0].weight.clone()
    plan = tw.Plan({name: t for name, t in {**plan_for(model), **change}.items() if t is not None})
    with pytest.raises(ValueError, match=words):
        plan.fill(model)
    assert torch.equal(model[0].weight, before)
    if "lacks" in words:
        plan.fill(model, strict=False)
        assert torch.equal(model[0].weight, plan["0.weight"].to_torch())


def test_a_meta_module_needs_memory_first():
    model = torch.nn.Linear(2, 2, device="meta")
    plan = plan_for(model)
    with pytest.raises(ValueError, match="to_empty"):
        plan.fill(model)
    assert_has(plan.fill(model.to_empty(device="cpu")), plan)


def test_the_calls_for_a_state_dict_share_one_timeout(stub):
    def start_late(call):
        call.wait(0.7)
        return call.responses

    plan = tw.Plan(dict.fromkeys("abc", "uint8[3000000] bits"))  # Each has a call of its own.
    with Replica(stub, start_late) as replica:
        server = tw.Server(replica.address, timeout=2)
        with pytest.raises(TimeoutError):
            plan.to_torch(server=server)
        with pytest.raises(TimeoutError):
            plan.fill(plan.to_torch(), server=server)
