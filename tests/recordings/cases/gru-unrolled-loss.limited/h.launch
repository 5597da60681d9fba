{"command": ["python", "train.py"], "directory": "/case", "host": "h", "pid": 17736, "identity": "299999", "oom_counter": "", "oom_kills": 0, "status": 1, "oom_killed": false, "format": 1}
