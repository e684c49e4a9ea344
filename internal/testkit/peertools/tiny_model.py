"""Writes a language model of one layer for llama.cpp, with weights that are set and not trained.

The model calls one tool for as long as its prompt lacks a marker, and gives one answer once the
marker is there. It also answers if it is offered no tools. Embeddings are one-hot, so the output
matrix is a table of which token follows which, and one attention head looks for the markers.
"""

import argparse
import itertools
import json

import gguf
import numpy as np
from numpy.typing import NDArray

Weights = NDArray[np.float32]

WIDTH, HEADS, FEED_FORWARD, WINDOW = 320, 5, 32, 32768
# The last dimension belongs to no token. The head sets it if it has seen a marker.
SEEN = WIDTH - 1
# Rotary embedding leaves the last dimension of a head almost unturned, whatever the distance.
UNTURNED, ROPE_BASE = WIDTH // HEADS - 1, 1e12

START, END, NO_TOOLS = "<|im_start|>", "<|im_end|>", "<no_tools/>"
OPEN_CALL, CLOSE_CALL, RESULT = "<tool_call>", "</tool_call>", "<tool_response>"

# The server works out how calls are written by rendering this.
TEMPLATE = """\
<|im_start|>system
{% if tools %}<tools>{% for tool in tools %}{{ tool | tojson }}{% endfor %}</tools>\
{% else %}<no_tools/>{% endif %}<|im_end|>
{% for message in messages %}<|im_start|>{{ message.role }}
{% if message.role == 'tool' %}<tool_response>{{ message.content }}</tool_response>\
{% elif message.content %}{{ message.content }}{% endif %}\
{% for call in message.tool_calls or [] %}<tool_call>\
{"name": "{{ call.function.name }}", "arguments": {{ call.function.arguments | tojson }}}\
</tool_call>{% endfor %}<|im_end|>
{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant
{% endif %}"""


def vocabulary(pieces: list[str]) -> dict[str, gguf.TokenType]:
    """Any text can be spelt in bytes. Each of the pieces is one token."""
    kinds = {"<unk>": gguf.TokenType.UNKNOWN, "\u2581": gguf.TokenType.NORMAL}
    kinds |= dict.fromkeys([START, END], gguf.TokenType.CONTROL)
    kinds |= {f"<0x{byte:02X}>": gguf.TokenType.BYTE for byte in range(256)}
    kinds |= dict.fromkeys(pieces, gguf.TokenType.USER_DEFINED)
    return kinds


def zeros(rows: int, columns: int) -> Weights:
    return np.zeros((rows, columns), dtype=np.float32)


def successors(ids: dict[str, int], call: list[str], answer: list[str]) -> Weights:
    """The output matrix. A reply begins as the call, unless SEEN tips it to the answer."""
    table = zeros(len(ids), WIDTH)
    table[ids[call[0]], : len(ids)] = 20
    table[ids[answer[0]], : len(ids)] = 15
    table[ids[answer[0]], SEEN] = 10
    for reply in (call, answer):
        for token, following in itertools.pairwise([*reply, END]):
            table[:, ids[token]] = 0
            table[ids[following], ids[token]] = 20
    return table


def attention(markers: list[int]) -> dict[str, Weights]:
    """Every token attends to the markers, if there are any, and copies a 1 from them into SEEN."""
    query, key, value, output = (zeros(WIDTH, WIDTH) for _ in range(4))
    query[UNTURNED, :] = 1
    key[UNTURNED, markers] = 1
    value[0, markers] = WIDTH**-0.5  # undoes the norm of a one-hot vector
    output[SEEN, 0] = 1
    return {"attn_q": query, "attn_k": key, "attn_v": value, "attn_output": output}


def tensors(ids: dict[str, int], call: list[str], answer: list[str], markers: list[str]) -> dict[str, Weights]:
    ones = np.ones(WIDTH, dtype=np.float32)
    layer = attention([ids[marker] for marker in markers]) | {
        "attn_norm": ones,
        "ffn_norm": ones,
        "ffn_gate": zeros(FEED_FORWARD, WIDTH),
        "ffn_up": zeros(FEED_FORWARD, WIDTH),
        "ffn_down": zeros(WIDTH, FEED_FORWARD),
    }
    return {f"blk.0.{name}": weights for name, weights in layer.items()} | {
        "token_embd": np.eye(len(ids), WIDTH, dtype=np.float32),
        "output_norm": ones,
        "output": successors(ids, call, answer),
    }


def write(path: str, call: list[str], answer: list[str], markers: list[str]) -> None:
    kinds = vocabulary([*call, *answer, *markers])
    ids = {token: i for i, token in enumerate(kinds)}
    model = gguf.GGUFWriter(path, "llama")
    model.add_context_length(WINDOW)
    model.add_embedding_length(WIDTH)
    model.add_block_count(1)
    model.add_feed_forward_length(FEED_FORWARD)
    model.add_head_count(HEADS)
    model.add_layer_norm_rms_eps(1e-9)
    model.add_rope_freq_base(ROPE_BASE)
    model.add_tokenizer_model("llama")
    model.add_token_list(list(kinds))
    model.add_token_types(list(kinds.values()))
    model.add_token_scores([0.0] * len(kinds))
    model.add_unk_token_id(ids["<unk>"])
    model.add_bos_token_id(ids[START])
    model.add_eos_token_id(ids[END])
    model.add_add_bos_token(False)
    model.add_add_space_prefix(False)
    model.add_chat_template(TEMPLATE)
    for name, weights in tensors(ids, call, answer, markers).items():
        model.add_tensor(f"{name}.weight", weights)
    model.write_header_to_file()
    model.write_kv_data_to_file()
    model.write_tensors_to_file()
    model.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", help="the GGUF file to write")
    parser.add_argument("--tool", required=True, help="the name of the tool to call")
    parser.add_argument("--arguments", default="{}", help="those of each call, as JSON")
    parser.add_argument("--answer", required=True, help="two characters or more")
    parser.add_argument("--until", default=RESULT, help="the marker; the default is any result of a tool")
    given = parser.parse_args()
    call = json.dumps({"name": given.tool, "arguments": json.loads(given.arguments)})
    # The answer is two tokens, so that it is streamed in pieces, and so that a limit can cut it.
    half = len(given.answer) // 2
    answer = [given.answer[:half], given.answer[half:]]
    if not half or len({*answer, given.until}) < 3:
        parser.error("the two halves of the answer and the marker must all differ")
    write(given.path, [OPEN_CALL, call, CLOSE_CALL], answer, [given.until, NO_TOOLS])


if __name__ == "__main__":
    main()
