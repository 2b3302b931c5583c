import numpy as np
import pandas as pd
from toys import toy


def write_table(name, seed=0, labeled=False, classes=("a", "NA", "c"), gap=""):
    X, y, truth = toy("tables", seed=seed)
    frame = pd.DataFrame(X).add_prefix("x").assign(key=[f"{row:03}" for row in range(90)], leak=truth)
    frame.assign(kind=np.array([*classes, gap])[truth if labeled else y]).to_csv(name, index=False)
    return np.array(classes)[truth]


def read(source):
    return pd.read_csv(source, dtype=str, keep_default_na=False)
