from tosa_ref_cli.process import tosa_ref

tosa_ref()
