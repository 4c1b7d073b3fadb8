"""The attention operators of ONNX and onnxruntime, and those that embed positions."""

from tensorwell.models._inputs.onnx.attention import forms, operators, packed, sizes

OPERATORS = operators.OPERATORS | packed.OPERATORS
SIZE_RULES = sizes.SIZE_RULES | packed.SIZE_RULES
FORM_RULES = forms.FORM_RULES | packed.FORM_RULES
