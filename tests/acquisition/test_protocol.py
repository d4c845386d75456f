import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

from livelineage.acquisition import protocol

FRAME = {
    "version": 1,
    "type": "frame",
    "token": "abcdefgh",
    "index": 0,
    "shape": [2, 3],
    "dtype": "uint16",
}
START = {"version": 1, "type": "start", "token": "abcdefgh", "name": "embryo"}
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.text(max_size=4), inner),
    max_leaves=6,
)


def decode(header, *parts):
    return protocol.decode_request([memoryview(p) for p in (json.dumps(header).encode(), *parts)])


def test_pixels_are_little_endian_in_c_order():
    image = decode(FRAME, bytes([1, 0, 2, 0, 3, 0, 0, 1, 0, 2, 0, 3]))[1].image
    assert image.tolist() == [[1, 2, 3], [256, 512, 768]]
    assert image.flags.writeable


@given(
    hnp.arrays(
        hnp.integer_dtypes() | hnp.unsigned_integer_dtypes() | hnp.floating_dtypes(),
        hnp.array_shapes(min_dims=2, max_dims=3),
    )
)
def test_any_real_image_survives_the_wire(image):
    image = image.T
    header = FRAME | {"shape": image.shape, "dtype": image.dtype.name}
    _, received = decode(header, protocol.wire_pixels(image).tobytes("A"))
    np.testing.assert_array_equal(received.image, image)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"shape": [2, 4]}, "16 bytes"),
        ({"shape": [6]}, "shape"),
        ({"shape": [-2, -3]}, "shape"),
        ({"shape": [10**5] * 3}, "8 GiB"),
        ({"dtype": "object"}, "dtype"),
        ({"index": "0"}, "index"),
        ({"time_s": float("nan")}, "time_s"),
        ({"chanel": 1}, "chanel"),
        ({"type": "pickle"}, "pickle"),
        ({"token": "x" * 70000}, "over 65536 bytes"),
        ({"version": 2, "type": "new"}, "version 2"),
    ],
)
def test_a_bad_header_is_rejected_with_its_cause(change, cause):
    with pytest.raises(protocol.ProtocolError, match=cause):
        decode(FRAME | change, bytes(12))


@pytest.mark.parametrize("name", ["", ".", "..", "../x", "/x", "a/b", "a\\b", "C:x", "a\n", "a."])
def test_a_name_is_one_folder(name):
    with pytest.raises(protocol.ProtocolError, match="name"):
        decode(START | {"name": name})


def test_ordinary_names_are_kept():
    assert decode(START | {"name": "Zoë 2.5h_wt+"})[0].name == "Zoë 2.5h_wt+"


@given(
    st.sampled_from([FRAME, START]), st.sampled_from([*FRAME, "name", "stream", "channels"]), JSON
)
def test_a_changed_header_is_valid_or_a_protocol_error(header, key, value):
    try:
        request, frame = decode(header | {key: value}, *[bytes(12)] * (header is FRAME))
    except protocol.ProtocolError:
        return
    assert request.version == 1
    assert frame is None or frame.image.nbytes == 12


@given(st.binary())
def test_noise_is_a_protocol_error(noise):
    with pytest.raises(protocol.ProtocolError):
        protocol.decode_request([memoryview(noise)])


@given(st.sampled_from([FRAME, START]), st.data())
def test_a_damaged_header_is_valid_or_a_protocol_error(header, data):
    text = bytearray(json.dumps(header).encode())
    for _ in range(data.draw(st.integers(1, 3))):
        at = data.draw(st.integers(0, len(text)))
        text[at : at + data.draw(st.integers(0, 3))] = data.draw(st.binary(max_size=3))
    try:
        request, _ = protocol.decode_request([memoryview(text), memoryview(bytes(12))])
    except protocol.ProtocolError:
        return
    assert np.prod(request.shape) * np.dtype(request.dtype).itemsize == 12


def test_a_sender_ignores_fields_of_a_later_server():
    counts = dict.fromkeys(["received", "tracked", "released", "credit"], 3)
    status = {"version": 1, "type": "status", "token": "abcdefgh", "backlog": 9} | counts
    assert protocol.decode_reply(json.dumps(status).encode()).credit == 3
