{"command": ["python", "train.py"], "directory": "/case", "host": "h", "pid": 14679, "identity": "276572", "oom_counter": "", "oom_kills": 0, "status": 0, "oom_killed": false, "format": 1}
