"""English function words. A phrase made of these alone says nothing about any one text."""

STOP_WORDS = frozenset(
    """
    a about after again all also am an and any are as at be because been before being both but by
    can could d did didn do does doesn doing don down each even for from had has have having he
    her here him his how i if in into is isn it its just ll m may me might more most much must my
    no nor not now of off on once one only or other our out over own re s same she should so some
    such t than that the their them then there these they this those through to too under until up
    ve very was wasn we were what when where whether which while who why will with would you your
    """.split()  # noqa: SIM905
)
