"""`plan.fill(module)` against `load_state_dict`, for modules that save or load in their own way."""

import importlib

import pytest

tw = pytest.importorskip("tensorwell")
torch = pytest.importorskip("torch")
nn = torch.nn
quantized = torch.ao.nn.quantized

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::DeprecationWarning")

LINEAR = {"weight": "float32[3,3] normal", "bias": "float32[3] normal"}
SCALE = {"scale": "float32[] uniform(2,3)", "zero_point": "int64[] uniform(5,9)"}


def hooked(register, hook):
    layer = nn.Linear(3, 3)
    getattr(layer, register)(hook)
    return layer


def save_narrow(layer, state, prefix, metadata):
    state.update({k: v.bfloat16() for k, v in state.items() if k.startswith(prefix)})


def load_transposed(layer, state, prefix, *rest):
    state[prefix + "weight"] = state[prefix + "weight"].T


def load_old_name(layer, state, prefix, *rest):
    state[prefix + "weight"] = state.pop(prefix + "kernel")


def cache_norm(layer, keys):
    layer.norm = float(layer.weight.detach().norm())


class Averaging(nn.Linear):
    def _load_from_state_dict(self, state, prefix, *rest):
        state[prefix + "bias"] = (state[prefix + "bias"] + self.bias) / 2
        super()._load_from_state_dict(state, prefix, *rest)


class WithExtraState(nn.Linear):
    def __init__(self, extra):
        super().__init__(3, 3)
        self.extra = extra

    def get_extra_state(self):
        return torch.tensor(self.extra) if isinstance(self.extra, list) else self.extra

    def set_extra_state(self, state):
        self.extra = state.tolist() if isinstance(state, torch.Tensor) else state


def wrapped_for_recomputation():
    from torch.distributed.algorithms._checkpoint.checkpoint_wrapper import checkpoint_wrapper

    return checkpoint_wrapper(nn.Linear(3, 3))


def layer_and_recipes(kind):
    normed = {"bias": "float32[3] normal"}
    return {
        "saves copies": lambda: (hooked("register_state_dict_post_hook", save_narrow), LINEAR),
        "wrapped": lambda: (wrapped_for_recomputation(), LINEAR),
        "scripted": lambda: (torch.jit.script(nn.Linear(3, 3)), LINEAR),
        "parametrized": lambda: (
            nn.utils.parametrize.register_parametrization(nn.Linear(3, 3), "weight", nn.Tanh()),
            normed | {"parametrizations.weight.original": LINEAR["weight"]},
        ),
        "old weight norm": lambda: (
            nn.utils.parametrizations.weight_norm(nn.Linear(3, 3)),
            normed | {"weight_g": "float32[3,1] normal", "weight_v": LINEAR["weight"]},
        ),
        "transposes": lambda: (
            hooked("register_load_state_dict_pre_hook", load_transposed),
            LINEAR,
        ),
        "renames": lambda: (
            hooked("register_load_state_dict_pre_hook", load_old_name),
            normed | {"kernel": LINEAR["weight"]},
        ),
        "caches": lambda: (hooked("register_load_state_dict_post_hook", cache_norm), LINEAR),
        "averages": lambda: (Averaging(3, 3), LINEAR),
        "extra state": lambda: (
            WithExtraState([0.0, 0.0]),
            LINEAR | {"_extra_state": "float32[2]"},
        ),
        "lazy": lambda: (nn.LazyLinear(3), LINEAR),
        "QFunctional": lambda: (quantized.QFunctional(), SCALE),
        "observer": lambda: (
            torch.ao.quantization.PerChannelMinMaxObserver(),
            {"eps": "float32[1]", "min_val": "float32[4] normal", "max_val": "float32[4] normal"},
        ),
    }[kind]()


PLAIN = ["saves copies", "wrapped", "scripted", "parametrized"]
CUSTOM = [
    *("old weight norm", "transposes", "renames", "caches", "averages"),
    *("extra state", "lazy", "QFunctional", "observer"),
]


def build(kind):
    """The layer between two ordinary ones, and their recipes."""
    torch.manual_seed(0)
    layer, recipes = layer_and_recipes(kind)
    parts = enumerate([LINEAR, recipes, LINEAR])
    model = nn.Sequential(nn.Linear(3, 3), layer, nn.Linear(3, 3))
    return model, {f"{i}.{leaf}": text for i, part in parts for leaf, text in part.items()}


def contents(model):
    """What it holds, whatever its state dict says."""
    tensors = [*model.named_parameters(), *model.named_buffers()]
    found = {name: "lazy" if nn.parameter.is_lazy(t) else t.tolist() for name, t in tensors}
    for prefix, layer in model.named_modules():
        found[prefix] = {k: v for k, v in vars(layer).items() if isinstance(v, int | float | list)}
    return found


@pytest.mark.parametrize("strict", [True, False])
@pytest.mark.parametrize("kind", PLAIN + CUSTOM)
def test_a_module_ends_as_load_state_dict_leaves_it(kind, strict):
    (model, recipes), (expected, _) = build(kind), build(kind)
    plan = tw.Plan(recipes if strict else {"1.spare": "int8[2]", "spare": "int8[2]", **recipes})
    expected.load_state_dict(plan.to_torch(), strict=strict)
    assert contents(model) != contents(expected)
    plan.fill(model, strict=strict)
    assert contents(model) == contents(expected)


@pytest.mark.parametrize("kind", PLAIN + CUSTOM)
def test_only_a_layer_that_loads_itself_costs_a_second_copy(kind, monkeypatch):
    model, recipes = build(kind)
    adapter = importlib.import_module("tensorwell._interop.torch_tensors")
    plan, copied, read = tw.Plan(recipes), set(), adapter.read
    monkeypatch.setattr(adapter, "read", lambda s, *a: copied.add(s) or read(s, *a))
    plan.fill(model)
    assert copied == {plan[name]._source for name in plan if name[0] == "1" and kind in CUSTOM}


@pytest.mark.parametrize("stray", ["1.stray.weight", "stray"])
@pytest.mark.parametrize("kind", PLAIN + CUSTOM)
def test_a_refusal_changes_nothing(kind, stray):
    model, recipes = build(kind)
    model.append(Averaging(3, 3))
    before = contents(model)
    wrong = {stray: "float32[2]", "3.weight": "float32[3,4]", "3.bias": "float32[3]"}
    with pytest.raises(ValueError, match=r"stray|3\.weight"):
        tw.Plan(recipes | wrong).fill(model)
    assert contents(model) == before


def test_a_packed_layer_that_no_plan_can_load_is_refused_and_kept():
    layer = quantized.Linear(3, 3)
    with pytest.raises(KeyError):
        quantized.Linear(3, 3).load_state_dict(tw.Plan(SCALE).to_torch())
    with pytest.raises(ValueError, match="own loading code"):
        tw.Plan(SCALE).fill(layer)
    assert (layer.scale, layer.zero_point) == (1, 0)


def test_a_modules_own_load_state_dict_is_called():
    class Doubling(nn.Linear):
        def load_state_dict(self, state):
            super().load_state_dict({name: 2 * value for name, value in state.items()})

    plan = tw.Plan(LINEAR)
    assert torch.equal(plan.fill(Doubling(3, 3)).weight, 2 * plan["weight"].to_torch())


def test_extra_state_that_is_no_tensor_is_kept():
    plan = tw.Plan(LINEAR)
    layer = plan.fill(WithExtraState("text"))
    assert layer.extra == "text" and torch.equal(layer.weight, plan["weight"].to_torch())


@pytest.mark.parametrize("strict", [True, False])
@pytest.mark.parametrize("left_out", ["0.weight", "1.weight"])
def test_either_name_fills_a_weight_that_is_tied_into_a_hooked_layer(left_out, strict):
    model = nn.Sequential(nn.Linear(3, 3), hooked("register_load_state_dict_post_hook", cache_norm))
    model[1].weight = model[0].weight
    model.register_state_dict_post_hook(save_narrow)
    recipes = {f"{i}.{leaf}": f"{text} name={leaf}" for i in "01" for leaf, text in LINEAR.items()}
    weight = tw.Tensor.from_recipe(recipes.pop(left_out)).to_torch()
    tw.Plan(recipes).fill(model, strict=strict)
    assert torch.equal(model[0].weight, weight) and model[1].norm == float(weight.norm())
