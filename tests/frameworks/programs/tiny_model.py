"""A tokenizer whose words are whole programs, and a random model that picks among them."""

from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import GPT2Config, GPT2LMHeadModel, PreTrainedTokenizerFast

TESTS = {"inputs": ["2", "3"], "outputs": ["4", "6"]}
SHARES = {"print(2*int(input()))": 1.0, "print(4)": 0.5, "print(": 0.0}


def tokenizer():
    words = {word: number for number, word in enumerate(["<end>", "double", *SHARES])}
    core = Tokenizer(models.WordLevel(words, unk_token="<end>"))
    core.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    return PreTrainedTokenizerFast(tokenizer_object=core, eos_token="<end>", pad_token="<end>")


def model():
    sizes = {"n_embd": 8, "n_layer": 1, "n_head": 1, "n_positions": 8}
    config = GPT2Config(vocab_size=len(SHARES) + 2, bos_token_id=0, eos_token_id=0, **sizes)
    return GPT2LMHeadModel(config)
