"""Whole models against transformers' own attention: small random ones, and GPT-2."""

import sys

import architectures
import pytest
import tilec
import torch
import transformers
from reference import DEVICE, D, ints

SMALL = {"vocab_size": 64, "bos_token_id": 0, "eos_token_id": 0, "initializer_range": 0.15}
LAYERS = {"hidden_size": 2 * D, "intermediate_size": 64, "num_hidden_layers": 2, "head_dim": D}
LAYERS |= {"num_attention_heads": 8, "num_key_value_heads": 2, "sliding_window": 8, **SMALL}
CONFIGS = {
    "gpt2": lambda: transformers.GPT2Config(n_embd=2 * D, n_layer=2, n_head=2, **SMALL),
    "gemma2": lambda: transformers.Gemma2Config(attn_logit_softcapping=0.5, **LAYERS),
    "gpt_oss": lambda: transformers.GptOssConfig(
        num_local_experts=8, num_experts_per_tok=8, **LAYERS
    ),
}
TEXTS = [
    (
        "The keeper of the lighthouse wrote down the wind, the visibility and the passing ships four "
        "times a day, and in thirty years he missed only one entry, on a wild night."
    ),
    (
        "Three trawlers ran for the harbour in the dark, with their nets still full and their crews "
        "already telling the story in a way that he would never have recognised as his own."
    ),
]


def small(name):
    return transformers.AutoModelForCausalLM.from_config(CONFIGS[name]()).to(DEVICE).eval()


def register_stock_on_halves(model, inside):
    """The model's own attention in the type `inside`, with operands and results in float16."""
    eager = sys.modules[type(model).__module__].eager_attention_forward

    def attend(module, q, k, v, mask, **named):
        mask = None if mask is None else mask.clamp(min=-1e4).to(inside)
        operands = [x.half().to(inside) for x in (q, k, v)]
        return eager(module, *operands, mask, **named)[0].half().float(), None

    name, masks = f"stock{inside.itemsize}", transformers.AttentionMaskInterface
    transformers.AttentionInterface.register(name, attend)
    masks.register(name, masks()["eager"])
    return name


def training_step(model, implementation, tokens, mask):
    model.set_attn_implementation(implementation)
    assert model.config._attn_implementation == implementation
    logits = model(input_ids=tokens, attention_mask=mask).logits
    predicted = (mask[:, :-1] & mask[:, 1:]).bool()
    loss = torch.nn.functional.cross_entropy(logits[:, :-1][predicted], tokens[:, 1:][predicted])
    names, weights = zip(*model.named_parameters())
    # Scaled, as in any training in float16, so that small gradients stay above its subnormals.
    gradients = torch.autograd.grad(256 * loss, weights)
    return {"logits": logits.detach()[mask.bool()], **dict(zip(names, gradients))}


def assert_matches_stock(model, tokens, padded):
    """Each result errs at most twice as much as with the stock attention on float16 operands.

    That works in float16 or in float32, whichever errs more: in a gradient that a few elements
    dominate, the errors of the first can cancel those of rounding the operands.
    """
    mask = torch.ones_like(tokens)
    if padded:
        mask[0, :5] = mask[1, -9:] = 0
    implementations = (
        "eager",
        tilec.register_transformers(float32_as=torch.float16),
        *(register_stock_on_halves(model, inside) for inside in (torch.float16, torch.float32)),
    )
    stock, *others = (training_step(model, each, tokens, mask) for each in implementations)
    errors = {
        name: [((x[name] - wanted).norm() / wanted.norm()).item() for x in others]
        for name, wanted in stock.items()
    }
    for name in ("logits", max(errors.keys() - {"logits"}, key=errors.get)):
        print("\n{}: relative error {:.1e}; stock {:.1e} and {:.1e}".format(name, *errors[name]))
    assert {name: x for name, x in errors.items() if not 0 < x[0] <= 2 * max(x[1:])} == {}


@pytest.mark.parametrize("padded", [False, True])
@pytest.mark.parametrize(
    "name", ["gpt2", *(pytest.param(x, marks=pytest.mark.wide) for x in ("gemma2", "gpt_oss"))]
)
def test_logits_and_gradients(name, padded):
    assert_matches_stock(small(name), torch.randint(64, (2, 32), device=DEVICE), padded)


@pytest.mark.models
@pytest.mark.parametrize("padded", [False, True])
def test_gpt2(padded):
    name = "openai-community/gpt2"
    model = transformers.AutoModelForCausalLM.from_pretrained(
        name, attn_implementation=tilec.register_transformers()
    )
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    tokens = tokenizer(TEXTS, truncation=True, max_length=32, return_tensors="pt").input_ids
    assert_matches_stock(model.to(DEVICE).eval(), tokens.to(DEVICE), padded)


@pytest.mark.parametrize("cache", ["dynamic", pytest.param("static", marks=pytest.mark.wide)])
def test_generating_with_a_cache(cache):
    model, tokens, generated = small("gpt2"), torch.randint(1, 64, (2, 16), device=DEVICE), []
    for implementation in ("eager", tilec.register_transformers(float32_as=torch.float16)):
        model.set_attn_implementation(implementation)
        options = {"cache_implementation": cache, "disable_compile": True, "max_new_tokens": 4}
        generated.append(model.generate(tokens, attention_mask=torch.ones_like(tokens), **options))
    assert torch.equal(*generated)


@pytest.mark.wide
def test_position_bias_and_cross_attention():
    tokens, mask, outputs = torch.randint(1, 64, (2, 16), device=DEVICE), torch.ones(2, 16), []
    mask[1, 12:] = 0
    for implementation in ("eager", tilec.register_transformers(float32_as=torch.float16)):
        torch.manual_seed(0)
        config = transformers.T5Config(
            vocab_size=64, d_model=2 * D, d_kv=D, d_ff=32, num_layers=1, num_heads=2
        )
        model = transformers.AutoModel.from_config(config, attn_implementation=implementation)
        model = model.to(DEVICE).eval()
        outputs.append(model(tokens, mask.to(DEVICE), decoder_input_ids=tokens)[0])
    # The results are normalised, and each of three layers adds float16's error of 1e-3.
    torch.testing.assert_close(*outputs, atol=3e-3, rtol=0)


# `make test-models` tries every architecture.
@pytest.mark.simulator
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("name", "verdict"),
    [*((x, "unchanged") for x in ("bloom", "xglm", "mpnet")), ("bert", "right"), ("bart", "right")],
)
def test_a_model_is_right_or_left_alone(name, verdict):  # transformers #45811
    assert architectures.judge(name)[0] == verdict


@pytest.mark.parametrize("marks", ["positions", "positions without a cache", "mask", "offsets"])
@torch.no_grad()
def test_packed_documents_do_not_see_each_other(marks):  # transformers #46634
    config = transformers.LlamaConfig(**LAYERS | {"sliding_window": None})
    model = transformers.AutoModel.from_config(config, attn_implementation="eager").to(DEVICE)
    tokens, offsets = torch.randint(64, (1, 24), device=DEVICE), ints([0, 10, 24])
    apart = torch.cat([model(part)[0] for part in tokens.split([10, 14], dim=1)], dim=1)
    named = {
        "positions": {},
        "positions without a cache": {"use_cache": False},
        "mask": {"attention_mask": torch.ones_like(tokens)},
        "offsets": {"cu_seq_lens_q": offsets, "cu_seq_lens_k": offsets, "max_length_q": 14},
    }[marks]
    model.set_attn_implementation(tilec.register_transformers(float32_as=torch.float16))
    packed = model(tokens, position_ids=ints([[*range(10), *range(14)]]).long(), **named)[0]
    assert (packed - apart).norm() < 5e-3 * apart.norm()


def kernels_features(monkeypatch):
    """A list that gets the features of each forward call of attention."""
    calls, attention = [], tilec._backend.attention
    monkeypatch.setattr(tilec._backend, "attention", lambda *x: calls.append(x[3]) or attention(*x))
    return calls


def windowed():
    config = transformers.MistralConfig(**LAYERS | {"num_hidden_layers": 1})
    return transformers.AutoModel.from_config(config).to(DEVICE)


@pytest.mark.parametrize("batch", ["padded", "packed", "with a hole"])
@torch.no_grad()
def test_float32_with_a_window_needs_no_dense_mask(batch, monkeypatch):
    model, tokens = windowed(), torch.randint(64, (3, 24), device=DEVICE)
    mask = torch.ones_like(tokens)
    mask[0, :5] = mask[1, -4:] = 0
    mask[2, 7] = batch == "padded"
    named = {"attention_mask": mask}
    if batch == "packed":
        named = {"position_ids": ints([[*range(10), *range(14)]]).long()}
    wanted = model(tokens, use_cache=False, **named)[0]
    model.set_attn_implementation(tilec.register_transformers())
    calls = kernels_features(monkeypatch)
    torch.testing.assert_close(
        model(tokens, use_cache=False, **named)[0], wanted, atol=1e-4, rtol=0
    )
    (features,) = calls
    assert (features.window_left, features.causal, features.bias) == (7, True, None)
    if batch == "with a hole":
        assert features.mask.shape == (3, 1, 1, 24)
    else:
        assert features.mask is None and features.cu_seqlens_q is not None


def test_a_model_may_read_and_write_its_mask():
    model, mask = windowed(), torch.ones(2, 24, device=DEVICE)
    mask[0, :5] = 0

    def make():
        embedded = torch.empty(2, 24, 0, device=DEVICE)
        create = transformers.masking_utils.create_sliding_window_causal_mask
        return create(model.config, embedded, mask, None)

    dense = make()
    model.set_attn_implementation(tilec.register_transformers())
    lazy = make()
    assert torch.equal(torch.cat([lazy[:1], lazy[1:]]), dense) and lazy.pattern() is not None
    lazy[0, 0, 9] = dense[0, 0, 9] = True
    assert torch.equal(lazy, dense) and lazy.pattern() is None


def test_refusals():
    attend = transformers.AttentionInterface()[tilec.register_transformers()]
    offsets = torch.tensor([0, 8, 16])
    for name, value in (("output_attentions", True), ("indices", offsets)):
        with pytest.raises(tilec.UnsupportedError, match=name):
            attend(None, *[torch.ones(1, 2, 16, D)] * 3, None, **{name: value})
    with pytest.raises(tilec.UsageError, match="float32_as"):
        tilec.register_transformers(float32_as=torch.float64)
