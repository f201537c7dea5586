"""Serves a small Hugging Face chat model on loopback, as far as the repair benchmark needs Chat Completions.

Needs torch and transformers, which ordergate does not: `python benchmarks/local_model.py [--port N]`.
"""

import argparse
import json
import time
import zlib
from http.server import BaseHTTPRequestHandler, HTTPServer
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


class LocalModel:
    def __init__(self, name: str, temperature: float, max_tokens: int) -> None:
        self._name, self._temperature, self._max_tokens = name, temperature, max_tokens
        self._tokenizer = AutoTokenizer.from_pretrained(name)
        self._model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32).eval()

    def complete(self, messages: list[dict[str, str]]) -> dict[str, Any]:
        """Generate a reply, seeded by the conversation so that a run can be repeated."""
        seed = zlib.crc32(json.dumps(messages, sort_keys=True).encode())
        torch.manual_seed(seed)
        prompt = self._tokenizer.apply_chat_template(
            messages, add_generation_prompt=True, return_dict=True, return_tensors="pt"
        )
        read = prompt["input_ids"].shape[1]
        with torch.inference_mode():
            tokens = self._model.generate(
                **prompt, do_sample=True, temperature=self._temperature, max_new_tokens=self._max_tokens
            )[0, read:]
        message = {"role": "assistant", "content": self._tokenizer.decode(tokens, skip_special_tokens=True)}
        finish_reason = "stop" if tokens[-1] == self._tokenizer.eos_token_id else "length"
        return {
            "id": f"chatcmpl-{seed}",
            "object": "chat.completion",
            "created": int(time.time()),
            "model": self._name,
            "choices": [{"index": 0, "message": message, "finish_reason": finish_reason}],
            "usage": {"prompt_tokens": read, "completion_tokens": len(tokens), "total_tokens": read + len(tokens)},
        }


def serve(model: LocalModel, port: int) -> None:
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            body = json.dumps(model.complete(request["messages"])).encode()
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_: object) -> None:
            pass

    with HTTPServer(("127.0.0.1", port), Handler) as server:
        print(f"http://127.0.0.1:{server.server_port}/v1", flush=True)
        server.serve_forever()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=MODEL)
    parser.add_argument("--port", type=int, default=0)
    parser.add_argument("--temperature", type=float, default=0.7)
    parser.add_argument("--max-tokens", type=int, default=96)
    options = parser.parse_args()
    torch.set_num_threads(1)
    serve(LocalModel(options.model, options.temperature, options.max_tokens), options.port)


if __name__ == "__main__":
    main()
