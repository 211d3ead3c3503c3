network "Farm"
{
	version is 1;
}
properties
{
	type Notes = array of string, "Notes";
}
node Soil { type = discrete[3] { "clay", "loam", "sand" }; position = (1, -2); }
node Rain { type = discrete[2] { "wet", "dry" }; }
node Crop { name = "The harvest"; type = discrete[2] { "good", "poor" }; }
probability(Soil) { 0.2, 0.5, 0.3; }
probability(Rain) { 0.35, 0.65; }
probability(Crop|Soil, Rain)
{
	(0, 0) = 0.3, 0.7; // the rest follow
	(0,1) = 0.55, 0.45;
	default = 0.9, 0.1;
	(1, 1) = 0.6, 0.4;
	(2, 0) = 0.7, 0.3;
	(2, 1) = 0.05, 0.95;
}
