"""The CRF layer inside a Hugging Face token classifier, and in an exported program."""

import itertools

import pytest
import torch
from torch.testing import assert_close
from transformers import BertConfig, BertModel, BertPreTrainedModel
from transformers.modeling_outputs import TokenClassifierOutput

import structnlp as sn

LABELS = ["O", "B-PER", "I-PER", "B-LOC", "I-LOC"]
TOKENS = torch.tensor([[1, 5, 6, 7, 8, 2], [1, 9, 10, 2, 0, 0]])
GOLD = torch.tensor([[-100, 1, -100, 2, 0, -100], [-100, 3, 4, -100, -100, -100]])


class BertCRF(BertPreTrainedModel):
    def __init__(self, config):
        super().__init__(config)
        self.bert = BertModel(config, add_pooling_layer=False)
        self.classifier = torch.nn.Linear(config.hidden_size, config.num_labels)
        self.crf = sn.nn.CRF([config.id2label[label] for label in range(config.num_labels)], scheme="BIO")
        self.post_init()

    def _init_weights(self, module):
        super()._init_weights(module)
        if isinstance(module, sn.nn.CRF):
            module.reset_parameters()

    def forward(self, input_ids, attention_mask=None, labels=None):
        logits = self.classifier(self.bert(input_ids, attention_mask).last_hidden_state)
        loss = None if labels is None else self.crf.loss(logits, labels, attention_mask)
        return TokenClassifierOutput(loss=loss, logits=logits)


@pytest.fixture
def config():
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    return BertConfig(vocab_size=11, max_position_embeddings=8, id2label=dict(enumerate(LABELS)), **sizes)


def test_a_token_classifier_learns_and_survives_saving(config, tmp_path):
    model, batch = BertCRF(config), {"input_ids": TOKENS, "attention_mask": (TOKENS > 0).long(), "labels": GOLD}
    optimiser = torch.optim.AdamW(model.parameters(), lr=0.02)
    for _ in range(40):
        optimiser.zero_grad()
        model(**batch).loss.backward()
        optimiser.step()
    model.eval().save_pretrained(tmp_path)
    loaded = BertCRF.from_pretrained(tmp_path)
    assert model.crf.transitions.any()
    assert_close(loaded.crf.state_dict(), model.crf.state_dict())
    output = loaded(**batch)
    assert_close(output.loss, model(**batch).loss)
    assert torch.equal(loaded.crf.decode(output.logits, GOLD != -100), GOLD)


def test_a_new_layer_over_a_pretrained_encoder_starts_from_zeros_and_its_scheme(config, tmp_path):
    BertModel(config).save_pretrained(tmp_path)
    assert_close(BertCRF.from_pretrained(tmp_path).crf.state_dict(), sn.nn.CRF(LABELS, scheme="BIO").state_dict())


def test_a_layer_that_no_loader_filled_is_refused_until_it_is_reset():
    with torch.device("meta"):
        crf = sn.nn.CRF(LABELS, scheme="BIO")
        with pytest.raises(ValueError, match="allowed is on the meta device"):
            sn.nn.CRF(2, allowed=torch.ones(2, 2, dtype=torch.bool))
    for buffer in crf.to_empty(device="cpu").buffers():
        buffer.view(torch.uint8).fill_(7)  # as fresh memory might be
    emissions = torch.eye(len(LABELS))[None]
    with pytest.raises(ValueError, match="call its reset_parameters"):
        crf.decode(emissions)
    crf.reset_parameters()
    assert crf.decode(emissions).tolist() == [[0, 1, 2, 3, 4]]


class Decoder(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.crf = sn.nn.CRF(LABELS, scheme="BIO")
        torch.nn.init.normal_(self.crf.transitions)

    def forward(self, emissions, mask):
        return self.crf.decode(emissions, mask)


def inputs(*shape):
    return torch.randn(*shape, len(LABELS)), torch.rand(shape) < 0.7


def exported(decoder, folder, **options):
    torch.export.save(torch.export.export(decoder, inputs(3, 6), **options), folder / "decoder.pt2")
    return torch.export.load(folder / "decoder.pt2").module()


@pytest.mark.parametrize("strict", [False, True])
def test_decode_exports(strict, tmp_path):
    decoder, given = Decoder(), inputs(3, 6)
    assert torch.equal(exported(decoder, tmp_path, strict=strict)(*given), decoder(*given))


@pytest.mark.parametrize("strict", [False, True])
def test_decode_exports_for_any_batch_size_and_length(strict, tmp_path):
    decoder, axes = Decoder(), {0: torch.export.Dim("batch"), 1: torch.export.Dim("length")}
    program = exported(decoder, tmp_path, dynamic_shapes=(axes, axes), strict=strict)
    for given in (inputs(2, 17), inputs(5, 5), inputs(1, 1)):
        assert torch.equal(program(*given), decoder(*given))


def test_a_masked_position_makes_its_neighbours_adjacent():
    crf = sn.nn.CRF(2)
    crf.transitions.data[1, 0] = 10
    loss = crf.loss(torch.zeros(1, 3, 2), torch.tensor([[0, 1, 0]]), torch.tensor([[1, 0, 1]]))
    assert -loss.item() == pytest.approx(-10.0001, abs=5e-5)


@pytest.mark.parametrize("scale", [1.0, 1e5, 1e30])
@pytest.mark.parametrize(("scheme", "prefixes"), [("BIO", "BI"), ("BIOES", "BIES")])
def test_decoding_is_legal_however_much_the_emissions_prefer_otherwise(scheme, prefixes, scale):
    torch.manual_seed(0)
    labels = ["O", *(f"{prefix}-{kind}" for kind in "XY" for prefix in prefixes)]
    emissions, mask = torch.randn(200, 7, len(labels)) * scale, torch.rand(200, 7) < 0.7
    for tags in sn.nn.CRF(labels, scheme).decode(emissions, mask).tolist():
        names = ["O", *(labels[tag] for tag in tags if tag != -100), "O"]
        for previous, name in itertools.pairwise(names):
            continues = previous[0] in "BI" and name[0] in "IE" and previous[2:] == name[2:]
            assert continues or not (name[0] in "IE" or (scheme == "BIOES" and previous[0] in "BI")), names
