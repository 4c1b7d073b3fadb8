tensorwell_floor()
