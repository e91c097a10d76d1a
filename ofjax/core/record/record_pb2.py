"""The protobuf messages of an OFRecord file. A record maps names to features, which are lists."""

from typing import Any

try:
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
except ImportError as error:
    raise ImportError("OFRecord files need protobuf: install ofjax[readers]") from error

_Field: Any = descriptor_pb2.FieldDescriptorProto
# In the order of their numbers in a feature.
_LISTS = {
    "Bytes": _Field.TYPE_BYTES,
    "Float": _Field.TYPE_FLOAT,
    "Double": _Field.TYPE_DOUBLE,
    "Int32": _Field.TYPE_INT32,
    "Int64": _Field.TYPE_INT64,
}


def _schema() -> Any:
    file = descriptor_pb2.FileDescriptorProto(name="record.proto", package="oneflow")
    feature = file.message_type.add(name="Feature", oneof_decl=[{"name": "kind"}])
    for number, (kind, code) in enumerate(_LISTS.items(), 1):
        values = _Field(name="value", number=1, type=code, label=_Field.LABEL_REPEATED)
        values.options.packed = kind != "Bytes"
        file.message_type.add(name=f"{kind}List", field=[values])
        feature.field.add(
            name=f"{kind.lower()}_list", number=number, type_name=f"{kind}List", oneof_index=0
        )
    record = file.message_type.add(name="OFRecord")
    record.field.add(
        name="feature", number=1, type_name="FeatureEntry", label=_Field.LABEL_REPEATED
    )
    entry = record.nested_type.add(name="FeatureEntry", options={"map_entry": True})
    entry.field.add(name="key", number=1, type=_Field.TYPE_STRING)
    entry.field.add(name="value", number=2, type_name="Feature")
    return file


# A pool of its own, as a real OneFlow in the process would have these names in the default one.
_classes = message_factory.GetMessages([_schema()], descriptor_pool.DescriptorPool())
BytesList = _classes["oneflow.BytesList"]
FloatList = _classes["oneflow.FloatList"]
DoubleList = _classes["oneflow.DoubleList"]
Int32List = _classes["oneflow.Int32List"]
Int64List = _classes["oneflow.Int64List"]
Feature = _classes["oneflow.Feature"]
OFRecord = _classes["oneflow.OFRecord"]
