"""The magics and what they show. Only this package imports IPython and ipywidgets."""
