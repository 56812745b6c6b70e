from .results import save_result as save_result
