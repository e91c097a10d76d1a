"""Tensor buffers, the modules in `nn.image`, and COCO's format."""

import json

import numpy as np
import pytest

import oneflow as flow
from support import as_graph, image_file

nn = flow.nn
PIXELS = np.arange(2 * 4 * 6 * 3, dtype="u1").reshape(2, 4, 6, 3)


def buffer_of(array):
    return flow.tensor_to_tensor_buffer(flow.tensor(array), 3)


def test_a_buffer_keeps_the_elements_that_it_was_made_from():
    x = flow.arange(24).view(2, 3, 4)
    buffer = flow.tensor_to_tensor_buffer(x, 1)
    x.zero_()
    assert (buffer.shape, buffer.dtype) == ((2, 3), flow.tensor_buffer)
    assert flow.tensor_buffer_to_tensor(buffer, flow.int64, (4,))[1, 2].tolist() == [20, 21, 22, 23]


def test_samples_of_different_shapes_become_a_list_and_not_one_tensor():
    buffer = flow.gen_tensor_buffer((2,), [(1,), (2,)], [5, 7])
    tensors = flow.tensor_buffer_to_list_of_tensors(buffer, [(1,), (2,)], [flow.float32] * 2)
    assert [each.tolist() for each in tensors] == [[5], [7, 7]]
    with pytest.raises(ValueError, match=r"sample 0: its shape is \(1,\), and not \(2,\)"):
        flow.tensor_buffer_to_tensor(buffer, flow.float32, (2,))


def test_shrinking_to_a_fixed_size_averages_areas():
    resized, scale, size = nn.image.Resize((3, 1), dtype=flow.float32)(buffer_of(PIXELS))
    assert (scale.tolist(), size) == ([[0.5, 0.25]] * 2, None)
    expected = PIXELS.reshape(2, 1, 4, 3, 2, 3).mean((2, 4))
    np.testing.assert_allclose(resized.numpy(), expected, atol=0.5)


@pytest.mark.parametrize(
    "options, size",
    [
        ({"target_size": 7}, [10, 7]),
        ({"target_size": 8, "max_size": 9}, [9, 6]),
        ({"target_size": 9, "resize_side": "longer"}, [9, 6]),
        ({"target_size": 3, "resize_side": "longer", "min_size": 6}, [9, 6]),
        ({"resize_shorter": 2}, [3, 2]),
    ],
)
def test_one_side_decides_the_size(options, size):
    resized, _, sizes = nn.image.Resize(keep_aspect_ratio=True, **options)(buffer_of(PIXELS))
    assert sizes.tolist() == [size] * 2 and resized.numpy()[0].shape == (*size[::-1], 3)


def test_images_are_flipped_normalised_and_aligned():
    flipped = nn.image.flip()(buffer_of(PIXELS.astype("f4")), flow.tensor([1, 2], dtype=flow.int8))
    normalised = nn.image.normalize([1, 2, 4], [1, 1, 0])(flipped)
    expected = np.zeros((2, 8, 8, 3))
    expected[:, :4, :6] = (np.stack([PIXELS[0, :, ::-1], PIXELS[1, ::-1]]) - [1, 1, 0]) / [1, 2, 4]
    assert (
        nn.image.batch_align((8, 8, 3), flow.float32, 4)(normalised).tolist() == expected.tolist()
    )
    with pytest.raises(ValueError, match=r"sample 0: an image of \(4, 6, 3\) does not fit"):
        nn.image.batch_align((4, 4, 3), flow.float32, 4)(normalised)


def test_a_buffer_is_cropped_as_a_tensor_is():
    layer = nn.CropMirrorNormalize(crop_h=3, crop_w=2, crop_pos_x=0.7, mean=[1, 2, 3])
    mirror = flow.tensor([1, 0])
    assert layer(buffer_of(PIXELS), mirror).tolist() == layer(flow.tensor(PIXELS), mirror).tolist()


SIZES = {7: (8, 12), 3: (12, 8), 5: (8, 12), 9: (12, 8), 4: (8, 12)}


def annotations():
    def item(image, category, box, **rest):
        return {"image_id": image, "category_id": category, "bbox": box, "iscrowd": 0, **rest}

    polygons = [[1, 1, 2, 1, 2, 2], [3, 3, 4, 3, 4, 4.5]]
    return {
        "categories": [{"id": 20}, {"id": 6}],
        "images": [
            {"id": id, "height": height, "width": width, "file_name": f"é{id}.png"}
            for id, (height, width) in SIZES.items()
        ],
        "annotations": [
            item(3, 6, [2, 2, 0.5, 4], segmentation=polygons),
            item(3, 20, [1, 2, 30, 4], segmentation=polygons),
            item(4, 6, [1, 1, 3, 3], iscrowd=1, segmentation={"counts": [1]}),
            *[item(image, 6, [0, 0, 3, 3]) for image in (5, 7, 9)],
        ],
    }


@pytest.fixture
def coco(tmp_path):
    def reader(text=None, encoding="utf-8", **options):
        (tmp_path / "data.json").write_bytes((text or json.dumps(annotations())).encode(encoding))
        return nn.COCOReader(tmp_path / "data.json", tmp_path, 2, **{"shuffle": False} | options)

    for id, size in SIZES.items():
        (tmp_path / f"é{id}.png").write_bytes(image_file(np.full((*size, 3), id, np.uint8)))
    return reader


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_objects_are_read_however_the_file_was_saved(coco, encoding):
    text = json.dumps(annotations(), ensure_ascii=False, indent=1).replace("\n", "\r\n")
    files, ids, sizes, *objects = coco(text, encoding, group_by_aspect_ratio=False)()
    assert (ids.tolist(), sizes.tolist()) == ([3, 5], [[12, 8], [8, 12]])
    assert [each[0, 0, 0] for each in nn.image.decode()(files).numpy()] == [3, 5]
    boxes, labels, points, indices = (each.numpy()[0].tolist() for each in objects)
    assert (boxes, labels, points[-1]) == ([[1, 2, 7, 5]], [2], [4, 4.5])
    assert indices == [[corner, polygon, 0] for polygon in range(2) for corner in range(3)]


def test_upright_and_wide_images_get_batches_of_their_own(coco):
    reader = coco(remove_images_without_annotations=False)
    graph = as_graph(lambda: reader()[1])
    assert [graph().tolist() for _ in range(3)] == [[3, 9], [4, 5], [7, 4]]


def test_each_epoch_is_shuffled_anew(coco):
    reader = coco(shuffle=True, random_seed=0, group_by_aspect_ratio=False)
    epochs = [reader()[1].tolist() + reader()[1].tolist() for _ in range(4)]
    assert all(sorted(each) == [3, 5, 7, 9] for each in epochs)
    assert len(set(map(tuple, epochs))) > 1


@pytest.mark.parametrize(
    "old, new, message",
    [
        ('"categories"', '"kinds"', "data.json: the file lacks 'categories'"),
        ('"image_id": 9', '"image_id": 1', "annotation 5 is not in COCO's format: its image 1"),
        ('"bbox": [0, 0, 3, 3]', '"bbox": [0, 3, 3]', "image 5 is not in COCO's format"),
        ("]}", "]", "data.json: the file is not in COCO's format"),
    ],
)
def test_a_fault_in_the_annotations_is_named(coco, old, new, message):
    with pytest.raises(ValueError, match=message):
        coco(json.dumps(annotations()).replace(old, new))()
