{"command": ["python", "train.py"], "directory": "/case", "host": "h", "pid": 16420, "identity": "289564", "oom_counter": "", "oom_kills": 0, "status": 0, "oom_killed": false, "format": 1}
