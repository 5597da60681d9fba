import threading
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import torch
from torch import nn

model = nn.Sequential(nn.Linear(64, 256), nn.ReLU(), nn.Linear(256, 128)).requires_grad_(False)
sessions = {}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        state = model(torch.ones(32, 64))
        sessions[self.path] = state
        sessions.pop(f"/{int(self.path[1:]) - 16}", None)
        self.send_response(200)
        self.end_headers()
        self.wfile.write(str(state.sum().item()).encode())

    def log_message(self, *_):
        pass


def ask(number):
    with urllib.request.urlopen(f"http://127.0.0.1:{server.server_port}/{number}") as answer:
        return answer.read()


server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
threading.Thread(target=server.serve_forever, args=[0.05]).start()
with ThreadPoolExecutor(4) as clients:
    print(len(list(clients.map(ask, range(200)))), "requests")
server.shutdown()
