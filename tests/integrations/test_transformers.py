"""Patched models of transformers, small and random, against their own code."""

import copy
import gc
import logging
import pickle
import sys
import weakref
from contextlib import contextmanager
from functools import cache, partial

import pytest

import kernelkit as kk
from kernelkit.integrations.transformers import patch

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers", minversion="5.26")

# All share their recurrent shapes, since each new one is a compile. Unequal sizes expose a transposed state.
COMMON = {"vocab_size": 97, "hidden_size": 32, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": None}
ATTENTION = {"num_attention_heads": 2, "num_key_value_heads": 1, "head_dim": 32, "intermediate_size": 32}
EXPERTS = {"num_experts": 2, "num_experts_per_tok": 2, "moe_intermediate_size": 8, "shared_expert_intermediate_size": 8}
DELTA = ATTENTION | {
    "num_hidden_layers": 3,
    "layer_types": ["linear_attention", "full_attention", "linear_attention"],
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 4,
    "linear_key_head_dim": 32,
    "linear_value_head_dim": 8,
}
MAMBA = {"n_groups": 2, "chunk_size": 16}
NEMOTRON = {"layers_block_type": ["mamba", "attention", "mlp", "mamba"], "mamba_num_heads": 8, "mamba_head_dim": 8}
CONFIGS = {
    "qwen3_next": DELTA | EXPERTS,
    "qwen3_5_text": DELTA,
    "qwen3_5_moe_text": DELTA | EXPERTS,
    "mamba2": MAMBA | {"num_hidden_layers": 2, "num_heads": 8, "head_dim": 8, "state_size": 32},
    "nemotron_h": MAMBA | ATTENTION | NEMOTRON | {"ssm_state_size": 32},
}
every_family = pytest.mark.parametrize("family", CONFIGS)
both_scans = pytest.mark.parametrize("family", ["qwen3_5_text", "mamba2"])


@pytest.fixture(autouse=True)
def plain_pytorch(monkeypatch):
    """The reference is PyTorch in true float32, even where faster kernels are installed."""
    for package in ("fla", "mamba_ssm", "causal_conv1d"):
        monkeypatch.setitem(sys.modules, package, None)
    # Once PyTorch's own test tools are imported, its flags can be set only in this way.
    with torch.no_grad(), torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        yield


def build(family, device="cpu", **changes):
    if str(device) != "cpu" and not torch.cuda.is_available():
        pytest.skip("this PyTorch has no CUDA")
    return copy.deepcopy(_build(family, **changes)).to(str(device))


@cache
def _build(family, **changes):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(family, **COMMON | CONFIGS[family] | changes)
    model = transformers.AutoModelForCausalLM.from_config(config, experts_implementation="eager").eval()
    # The initial weights leave biases zero and the state almost without effect, which would hide mistakes.
    for name, parameter in model.named_parameters():
        if name.endswith("A_log"):
            parameter.uniform_(-4, 0)
        elif name.endswith(("bias", ".D")) or "conv1d" in name:
            parameter.normal_(0, 0.5)
        elif parameter.ndim > 1:
            parameter.normal_(0, parameter.shape[-1] ** -0.5)
    return model


def pair(family, device="cpu", **changes):
    plain, patched = build(family, device, **changes), build(family, device, **changes)
    patch(patched)
    return plain, patched


def tokens(model, batch, length):
    return torch.randint(2, 97, (batch, length), generator=torch.Generator().manual_seed(length)).to(model.device)


def new_cache(model):
    return transformers.DynamicCache(config=model.config)


def feed(model, ids, cache):
    return model(ids, cache=cache, use_cache=True).logits


def assert_agree(got, want):
    torch.testing.assert_close(got, want, rtol=1e-4, atol=1e-4)


@contextmanager
def counting():
    """The names of the ops that are called."""
    calls = []

    def counted(name, op, *args, **kwargs):
        calls.append(name)
        return op(*args, **kwargs)

    with pytest.MonkeyPatch.context() as spy:
        for name in ("causal_conv", "gated_delta", "mamba2_scan"):
            spy.setattr(kk.ops, name, partial(counted, name, getattr(kk.ops, name)))
        yield calls


def is_patched(model):
    with counting() as calls:
        model(tokens(model, 1, 3))
    return bool(calls)


@every_family
def test_logits_agree_and_the_reported_ops_run(family, device):
    plain, patched = build(family, device), build(family, device)
    replaced = patch(patched).replaced
    assert len(replaced) == 2 and all(hasattr(patched.get_submodule(name), "A_log") for name in replaced)
    for length in (1, 2, 70):
        for use_cache in (False, True):
            ids = tokens(plain, 2, length)
            with counting() as calls:
                assert_agree(patched(ids, use_cache=use_cache).logits, plain(ids, use_cache=use_cache).logits)
            assert calls == [op for ops in replaced.values() for op in ops]


@every_family
@pytest.mark.parametrize("padding", [(0, 0, 0), (0, 4, 10)], ids=["full", "padded"])
def test_greedy_generation_gives_the_same_tokens(family, padding, device):
    plain, patched = pair(family, device)
    mask = (torch.arange(11) >= torch.tensor(padding)[:, None]).long().to(plain.device)
    options = {"max_new_tokens": 12, "do_sample": False, "return_dict_in_generate": True, "output_logits": True}
    with counting() as calls:
        got, want = (m.generate(tokens(m, 3, 11) * mask, attention_mask=mask, **options) for m in (patched, plain))
    assert len(calls) == 12 * 4 and len(want.sequences[:, 11:].unique()) > 6
    assert torch.equal(got.sequences, want.sequences)
    assert_agree(got.logits, want.logits)


@every_family
def test_padding_on_the_right(family, device):
    plain, patched = pair(family, device)
    ids = tokens(plain, 2, 9)
    mask = (torch.arange(9) < torch.tensor([[9], [4]])).long().to(ids.device)
    assert_agree(patched(ids, attention_mask=mask).logits, plain(ids, attention_mask=mask).logits)


@both_scans
@pytest.mark.parametrize(
    "options",
    [
        {"num_beams": 3},
        {"prompt_lookup_num_tokens": 3},
        {"prefill_chunk_size": 5},
        {"cache_implementation": "static", "disable_compile": True},
    ],
    ids=lambda options: next(iter(options)),
)
def test_other_ways_to_generate(options, family, device):
    plain, patched = pair(family, device)
    ids = tokens(plain, 1, 6).repeat(1, 2)
    with counting() as calls:
        got, want = (model.generate(ids, max_new_tokens=8, do_sample=False, **options) for model in (patched, plain))
    assert calls and torch.equal(got, want)


@both_scans
@pytest.mark.parametrize("turns", ["pppppp", "popopo", "opopop"])
def test_a_cache_passes_between_patched_and_original_code(family, turns, device):
    plain, patched = pair(family, device)
    ours, theirs = new_cache(plain), new_cache(plain)
    for turn, ids in zip(turns, tokens(plain, 2, 30).split([2, 1, 20, 5, 1, 1], 1), strict=True):
        assert_agree(feed(patched if turn == "p" else plain, ids, ours), feed(plain, ids, theirs))
        for field in ("conv_states", "recurrent_states", "cumulative_length_linear"):
            assert_agree(getattr(ours.layers[0], field), getattr(theirs.layers[0], field))


@pytest.mark.parametrize(
    "family, changes", [("qwen3_5_text", {}), ("mamba2", {}), ("mamba2", {"time_step_limit": (0.3, 0.6)})]
)
def test_drafts_are_rolled_back(family, changes, device):
    def run(model):
        cache, logits = new_cache(model), []
        cache.activate_past_recording(recurrent_states_to_keep=3)
        for length, rejected in [(2, 0), (7, 3), (1, 1), (3, 2), (1, 0), (2, 0)]:
            logits.append(feed(model, tokens(model, 2, length), cache))
            cache.crop(-rejected)
        return logits

    assert_agree(*map(run, pair(family, device, **changes)))


@pytest.mark.parametrize(
    "changes", [{"time_step_limit": (0.3, 0.6)}, {"hidden_act": "gelu"}, {"use_conv_bias": False}], ids=str
)
def test_unusual_configurations(changes, device):
    def run(model):
        cache = new_cache(model)
        return [feed(model, tokens(model, 2, length), cache) for length in (9, 1, 4)]

    assert_agree(*map(run, pair("mamba2", device, **changes)))


@both_scans
def test_bfloat16_is_as_near_to_float32_as_the_original(family, device):
    def run(model):
        cache = new_cache(model)
        return torch.cat([feed(model, ids, cache) for ids in tokens(model, 8, 73).split([70, 1, 1, 1], 1)], 1).float()

    plain, patched = (model.bfloat16() for model in pair(family, device))
    exact = run(copy.deepcopy(plain).float())
    with torch.inference_mode(), counting() as calls:
        ours, theirs = ((run(model) - exact).norm() for model in (patched, plain))
    assert calls and ours <= 1.1 * theirs


def test_the_text_layers_of_a_vision_model():
    vision = {"depth": 1, "hidden_size": 16, "intermediate_size": 16, "num_heads": 2, "out_hidden_size": 32}
    config = transformers.Qwen3_5Config(text_config=COMMON | DELTA, vision_config=vision)
    model = transformers.Qwen3_5ForConditionalGeneration(config).eval()
    want = model(tokens(model, 2, 9)).logits
    assert list(patch(model).replaced) == [f"model.language_model.layers.{i}.linear_attn" for i in (0, 2)]
    assert is_patched(model)
    assert_agree(model(tokens(model, 2, 9)).logits, want)


@both_scans
def test_with_gradients_on_the_original_code_runs(family, device, caplog):
    models = pair(family, device)
    ids = tokens(models[0], 2, 9)
    with torch.enable_grad(), counting() as calls, caplog.at_level(logging.INFO, "kernelkit"):
        for model in models:
            model(ids, labels=ids).loss.backward()
    assert not calls and "gradients are on" in caplog.text
    assert_agree(*([parameter.grad for parameter in model.parameters()] for model in models))
    assert is_patched(models[1])


def test_forward_derivatives_and_traces_get_the_original_code():
    plain, patched = (model.backbone.layers[0].mixer for model in pair("mamba2"))
    x, other = torch.randn(2, 1, 5, 32)
    dual = torch.autograd.forward_ad
    with counting() as calls:
        with dual.dual_level():
            got, want = (dual.unpack_dual(layer(dual.make_dual(x, other))).tangent for layer in (patched, plain))
        assert want.any() and torch.equal(got, want)
        assert_agree(torch.vmap(patched)(x[None])[0], plain(x))
        assert_agree(torch.jit.trace(patched, x, check_trace=False)(other), plain(other))
        assert_agree(torch.compile(patched, backend="eager", fullgraph=True)(x), plain(x))
        assert_agree(torch.export.export(patched, (x,)).module()(other), plain(other))
    assert not calls


def test_float64_and_meta_tensors_get_the_original_code():
    plain, patched = (model.backbone.layers[0].mixer.double() for model in pair("mamba2"))
    x = torch.randn(1, 5, 32).double()
    assert torch.equal(patched(x), plain(x))
    assert patched.float().to("meta")(x.float().to("meta")).shape == x.shape


@pytest.mark.parametrize("family, keyword", [("qwen3_5_text", "cu_seq_lens_q"), ("mamba2", "seq_idx")])
def test_packed_sequences_are_not_run_together(family, keyword):
    _, patched = pair(family)
    packing = {"cu_seq_lens_q": torch.tensor([0, 2, 4]), "seq_idx": torch.tensor([[0, 0, 1, 1]])}
    with pytest.raises(ValueError, match="packed sequences"):
        patched(tokens(patched, 1, 4), **{keyword: packing[keyword]})


@every_family
def test_undo_restores_the_model(family):
    model = build(family)
    ids, attributes = tokens(model, 2, 9), [set(vars(layer)) for layer in model.modules()]
    keys = list(model.state_dict())
    done = patch(model)
    assert list(model.state_dict()) == keys
    done.undo()
    assert [set(vars(layer)) for layer in model.modules()] == attributes
    assert torch.equal(model(ids).logits, build(family)(ids).logits)
    assert not is_patched(model) and done.replaced == {} and str(done) == "nothing is replaced"


def test_patching_twice_is_patching_once():
    model = build("mamba2")
    first, second = patch(model), patch(model)
    assert (
        str(first) == str(second) == "\n".join(f"backbone.layers.{i}.mixer: causal_conv, mamba2_scan" for i in (0, 1))
    )
    first.undo()
    assert not is_patched(model)
    patch(model)
    first.undo()
    assert is_patched(model)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))])
def test_a_copy_is_patched_and_uses_its_own_weights(duplicate):
    plain, patched = pair("mamba2")
    twin, ids = duplicate(patched), tokens(plain, 2, 9)
    for parameter in patched.parameters():
        parameter.zero_()
    assert is_patched(twin)
    assert_agree(twin(ids).logits, plain(ids).logits)
    patch(twin).undo()
    assert is_patched(patched) and not is_patched(twin)


def test_a_dropped_model_is_freed_at_once():
    model = pair("qwen3_5_text")[1]
    weights = weakref.ref(model.model.layers[0].linear_attn.A_log)
    gc.disable()
    try:
        del model
        assert weights() is None
    finally:
        gc.enable()


@pytest.mark.parametrize("hooked_first", [True, False])
def test_a_hook_in_the_manner_of_accelerate_stays(hooked_first):
    model, seen = build("mamba2"), []
    layer = model.backbone.layers[0].mixer

    def hook():
        layer._old_forward = layer.forward
        layer.forward = lambda *args, **kwargs: seen.append(1) or layer._old_forward(*args, **kwargs)

    if hooked_first:
        hook()
    done = patch(layer)
    if not hooked_first:
        hook()
    assert is_patched(model)
    done.undo()
    assert not is_patched(model) and len(seen) == 2


def test_unknown_models_are_refused():
    llama = transformers.LlamaForCausalLM(transformers.LlamaConfig(**COMMON, **ATTENTION, num_hidden_layers=1))
    with pytest.raises(kk.UnsupportedError, match=r"LlamaForCausalLM has no recurrent layer .*Nothing was changed"):
        patch(llama)
    assert not any("forward" in vars(layer) for layer in llama.modules())
    namesake = type("NemotronHMamba2Mixer", (torch.nn.Module,), {"__module__": "transformers_modules.some.modeling"})
    with pytest.raises(kk.UnsupportedError, match="without trust_remote_code"):
        patch(namesake())
    with pytest.raises(kk.ArgumentError, match=r"must be a torch\.nn\.Module, not str"):
        patch("Qwen/Qwen3.5-4B")


@pytest.mark.parametrize("version", ["4.57.6", "5.25.1", "5.28.0", "5.270.1", "5.27.0.dev0"])
def test_unknown_versions_are_refused(version, monkeypatch):
    model = build("mamba2")
    monkeypatch.setattr("transformers.__version__", version)
    with pytest.raises(kk.UnsupportedError, match=rf"transformers {version} is not supported.*5\.27"):
        patch(model)
    assert not is_patched(model)


@pytest.mark.parametrize("where", ["instance", "subclass"])
def test_one_altered_layer_leaves_all_unpatched(where):
    model = build("mamba2")
    last = model.backbone.layers[-1].mixer
    if where == "instance":
        last.forward = lambda x, **_: x
    else:
        last.__class__ = type("Altered", (type(last),), {"forward": lambda self, x, **_: x})
    cause = r"forward of backbone\.layers\.1\.mixer" if where == "instance" else "forward of Altered is not the one"
    with pytest.raises(kk.UnsupportedError, match=cause):
        patch(model)
    assert not is_patched(model)


def test_no_framework_is_imported(run_python):
    script = """
        import sys
        try:
            kk.integrations.transformers.patch(None)
        except kk.ArgumentError:
            print({"torch", "transformers"} & set(sys.modules))
    """
    assert run_python(script) == "set()\n"
