"""Turns the DATAFLOW, STREAM, PIPELINE and DEPENDENCE pragmas of the HLS source into calls of dataflow.h.

It knows only the canonical forms that the source keeps to, and raises on any other. Of a dependence it
models the read after a write, and not the write after a read.
"""

import re

# The deepest pipelines that are tried, in cycles. A loop of few lines does no arithmetic to speak of.
SHORT_LOOP_LINES, SHORT_LOOP_CYCLES, LONG_LOOP_CYCLES = 4, 8, 48

_FUNCTION = re.compile(r"(?ms)(?<=\{\n)#pragma HLS (?:DATAFLOW|INLINE)\n.*?^(?=\}$)")
_CALL = re.compile(r"(?ms)^  (\w+(?:<[^>\n]*>)?)\(.*?\);$")
_STREAM = re.compile(r"#pragma HLS STREAM variable=(\w+) depth=(\w+)")
_LOOP_START = re.compile(r"(?m)^( +)(?:for|while) \([^{]*\{\n(?://.*\n)*(?=#pragma HLS PIPELINE II)")
_PIPELINE = re.compile(r"#pragma HLS PIPELINE II=(\d+)(?: style=(\w+))?")
_DEPENDENCE = re.compile(r"#pragma HLS DEPENDENCE variable=(\w+) type=inter.* distance=(\d+).*")
_PIPELINED_FUNCTION = "#pragma HLS INLINE off\n#pragma HLS PIPELINE"
_NOT_MODELLED = re.compile(r"#pragma HLS (DATAFLOW|STREAM|PIPELINE II|DEPENDENCE .*type=inter).*")


def rewrite(text):
    text = text.replace(_PIPELINED_FUNCTION, "//")  # such a function is part of its caller's pipeline
    text = _FUNCTION.sub(lambda body: _region(body[0]), text)
    while start := _LOOP_START.search(text):
        end = text.index(f"\n{start[1]}}}", start.end())
        text = text[: start.end()] + _pipelined(text[start.end() : end]) + _ended(text[end:])
    if left := _NOT_MODELLED.search(text):
        raise ValueError(f"this is not in a form that the model knows: {left[0]}")
    return text


def _region(body):
    """An inlined function that declares FIFOs is a part of its caller's region."""
    if "#pragma HLS DATAFLOW" not in body and not _STREAM.search(body):
        return body
    body = _STREAM.sub(r"  hls::set_depth(\1, \2);", body.partition("\n")[2])
    body = _CALL.sub(lambda call: f'  region.spawn("{call[1]}", [&] {{{call[0]}}});', body)
    return f"  dataflow::Region region;\n{body}  region.join();\n"


def _pipelined(body):
    interval, style = _PIPELINE.match(body).groups()
    flushes = "true" if style in ("flp", "frp") else "false"
    cycles = SHORT_LOOP_CYCLES if body.count("\n") <= SHORT_LOOP_LINES else LONG_LOOP_CYCLES
    body = _PIPELINE.sub(f"dataflow::begin_iteration({interval}, {flushes}, {cycles});", body, count=1)
    for array, distance in _DEPENDENCE.findall(body):
        assignment = rf"(?<![\w.])({array}(?:\[[^\]]*\])+) = ([^;]*);"
        body, count = re.subn(assignment, rf"dataflow::assign_late(\1, \2, {distance});", body)
        if not count:
            raise ValueError(f"the loop with a dependence on {array} has no plain assignment to it")
    return _DEPENDENCE.sub("", body)


def _ended(rest):
    """`rest` begins with the loop's closing brace."""
    return rest.replace("}", "} dataflow::end_loop();", 1)
