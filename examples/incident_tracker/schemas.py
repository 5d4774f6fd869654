from marshmallow import Schema, fields, validate

from .models import SEVERITIES


class IncidentSchema(Schema):
    id = fields.Integer(dump_only=True)
    title = fields.String(required=True, validate=validate.Length(min=3, max=200))
    severity = fields.String(load_default="medium", validate=validate.OneOf(SEVERITIES))
    resolved = fields.Boolean(dump_only=True)
    owner = fields.String(attribute="owner.name", dump_only=True)
