"""Control groups, v1 and v2, behind one interface. The launcher imports this, so keep it light."""
