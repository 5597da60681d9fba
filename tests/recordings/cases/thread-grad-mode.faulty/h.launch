{"command": ["python", "train.py"], "directory": "/case", "host": "h", "pid": 32185, "identity": "167175", "oom_counter": "", "oom_kills": 0, "status": 0, "oom_killed": false, "format": 1}
