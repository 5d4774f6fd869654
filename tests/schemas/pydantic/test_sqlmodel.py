"""SQLModel's tables, in both directions."""

import pytest
from pydantic import BaseModel

# It needs SQLAlchemy 2.
sqlmodel = pytest.importorskip("sqlmodel")


class Hero(sqlmodel.SQLModel, table=True):
    id: int | None = sqlmodel.Field(None, primary_key=True)
    name: str = sqlmodel.Field(min_length=2)
    secret_name: str = "unknown"


class PublicHero(sqlmodel.SQLModel):
    name: str


class Roster(BaseModel):
    heroes: list[Hero]


@pytest.fixture
def session():
    engine = sqlmodel.create_engine("sqlite://")
    Hero.__table__.create(engine)
    with sqlmodel.Session(engine) as session:
        yield session
    engine.dispose()


def test_table_model_is_validated_and_can_be_saved(taking, refusal, session, sent):
    load = taking(list[Hero]).load
    assert refusal(load, {"x": [{"name": "a"}, {}]}).split("; ") == [
        "'x[0].name' is not valid: String should have at least 2 characters",
        "'x[1].name' is required",
    ]
    (hero,) = load({"x": [{"name": "Ada"}]})["x"]
    assert hero.model_dump(exclude_unset=True) == {"name": "Ada"}
    session.add(hero)
    session.commit()
    assert sent(Hero, hero) == {"id": 1, "name": "Ada", "secret_name": "unknown"}


def test_row_that_a_commit_has_expired_is_sent_whole(session, sent):
    hero, data = Hero(name="Ada"), {"id": 1, "name": "Ada", "secret_name": "unknown"}
    session.add(hero)
    session.commit()
    assert sent(PublicHero, hero) == {"name": "Ada"}
    roster = Roster(heroes=[hero])
    session.commit()
    assert sent(Roster, roster) == {"heroes": [data]}
    session.commit()
    assert sent(list[Hero], session.exec(sqlmodel.select(Hero))) == [data]


def test_table_inside_a_model_is_validated(taking, refusal):
    message = refusal(taking(Roster).load, {"x": {"heroes": [{"name": "a"}]}})
    assert message == "'x.heroes[0].name' is not valid: String should have at least 2 characters"
