{"command": ["python", "train.py"], "directory": "/case", "host": "h", "pid": 13780, "identity": "272205", "oom_counter": "", "oom_kills": 0, "status": 0, "oom_killed": false, "format": 1}
