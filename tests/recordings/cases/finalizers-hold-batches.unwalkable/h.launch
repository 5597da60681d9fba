{"command": ["python", "train.py"], "directory": "/case", "host": "h", "pid": 19308, "identity": "319817", "oom_counter": "", "oom_kills": 0, "status": 0, "oom_killed": false, "format": 1}
