"""What every stage shares: geometry, cameras, meshes, measurements, records and the team file."""
