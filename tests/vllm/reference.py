"""What needs PyTorch, and so runs in vLLM's Python: python reference.py FUNCTION JSON_ARGUMENTS"""

import json
import sys

import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def save(folder, noise):
    """Noise on the last norm stands in for a step of training."""
    model = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
    torch.manual_seed(0)
    with torch.no_grad():
        model.model.norm.weight *= 1 + noise * torch.randn_like(model.model.norm.weight)
    model.save_pretrained(folder)
    AutoTokenizer.from_pretrained(MODEL).save_pretrained(folder)


def save_tiny(folder, seed):
    """Random, and so small that a step takes no time. It ends a reply after about three tokens."""
    shape = {"hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 2, "head_dim": 64}
    shape |= {"num_attention_heads": 1, "num_key_value_heads": 1, "initializer_range": 0.05}
    torch.manual_seed(seed)
    config = AutoConfig.from_pretrained(MODEL, tie_word_embeddings=False, **shape)
    model = AutoModelForCausalLM.from_config(config, dtype=torch.float32)
    with torch.no_grad():
        model.get_input_embeddings().weight[:, 0] = 4  # So that all states point much the same way.
        states = model.model(torch.randint(config.vocab_size, (8, 16))).last_hidden_state
        usual, head = states.mean((0, 1)), model.get_output_embeddings().weight
        head[config.eos_token_id] = usual / usual.dot(usual) * ((head @ usual).logsumexp(0) - 0.5)
    model.save_pretrained(folder)
    AutoTokenizer.from_pretrained(MODEL).save_pretrained(folder)


def logprobs(folder, sequences):
    """Of each token but the first."""
    model, found = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32), []
    for ids in map(torch.tensor, sequences):
        with torch.no_grad():
            every = model(ids[None, :-1]).logits[0].log_softmax(-1)
        found.append(every.gather(1, ids[1:, None])[:, 0].tolist())
    return found


print(json.dumps(globals()[sys.argv[1]](*json.loads(sys.argv[2]))))
