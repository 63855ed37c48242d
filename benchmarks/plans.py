"""What `plan` says and what the stages take, on a study unlike the default one. Linux only."""

from rehearsal import measure_stages, rehearse
from setting import scratch

import wordprobe
from wordprobe.runs.params import read_yaml

MODEL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"  # narrow, with word pieces

if __name__ == "__main__":
    with scratch() as root:
        wordprobe.init_project(root / "project")
        params = read_yaml(root / "project/params.yaml")
        params["model"]["name"] = MODEL
        params["corpus"]["pku"]["characters"] = {"train": 60_000, "dev": 10_000, "test": 20_000}
        params["attention"]["characters"] = 100_000
        params["task"]["ner"]["training"]["steps"] = 80
        params |= {"tasks": ["ner"], "skip": ["steering", "knockout"]}  # it has no head for those
        params["induce"] = {"pku": {"characters": 1500}}
        measure_stages(root)
        rehearse(root, params)
