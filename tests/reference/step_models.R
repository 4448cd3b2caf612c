# The moves and final models of R's step. From the repository's root:
#   Rscript tests/reference/step_models.R

# Package, table, family, formula, and the numeric columns to treat as factors.
cases <- list(
  list("datasets", "swiss", "gaussian", "Fertility ~ .", NULL),
  list("datasets", "mtcars", "gaussian", "mpg ~ .", c("cyl", "gear", "carb")),
  list("datasets", "mtcars", "gaussian", "mpg ~ (wt + qsec + hp + cyl)^2", "cyl"),
  list("MASS", "UScrime", "gaussian", "y ~ .", NULL),
  list("MASS", "Boston", "gaussian", "medv ~ .", "rad"),
  list("MASS", "quine", "gaussian", "Days ~ (Eth + Sex + Age + Lrn)^2", NULL),
  list("MASS", "Cars93", "gaussian",
       "Price ~ Type + AirBags + DriveTrain + Cylinders + Horsepower + RPM + Width + Origin", NULL),
  list("MASS", "birthwt", "binomial", "low ~ age + lwt + race + smoke + ptl + ht + ui + ftv", "race"),
  list("MASS", "birthwt", "binomial", "low ~ (age + lwt + smoke + ui + ftv)^2", NULL),
  list("MASS", "Pima.tr", "binomial", "type ~ .", NULL),
  list("MASS", "quine", "poisson", "Days ~ (Eth + Sex + Age + Lrn)^2", NULL),
  list("datasets", "warpbreaks", "poisson", "breaks ~ wool * tension", NULL),
  list("datasets", "quakes", "poisson", "stations ~ .", NULL)
)
searches <- list(
  c("forward", "null"), c("backward", "full"), c("both", "null"), c("both", "full")
)

results <- list()
for (case in cases) {
  table <- getExportedValue(case[[1]], case[[2]])
  for (column in case[[5]]) table[[column]] <- factor(table[[column]])
  full <- formula(terms(as.formula(case[[4]]), data = table, simplify = TRUE))
  runs <- list()
  for (search in searches) for (by in c("aic", "bic")) {
    first <- if (search[2] == "full") full else update(full, . ~ 1)
    model <- if (case[[3]] == "gaussian") lm(first, table) else glm(first, case[[3]], table)
    penalty <- if (by == "aic") 2 else log(nrow(table))
    fit <- step(model, list(lower = ~1, upper = full), direction = search[1], k = penalty, trace = 0)
    runs[[length(runs) + 1]] <- list(
      direction = search[1], start = search[2], by = by,
      moves = I(as.character(fit$anova$Step[-1])),
      terms = I(attr(terms(fit), "term.labels")), deviance = deviance(fit)
    )
  }
  results[[length(results) + 1]] <- list(
    package = case[[1]], table = case[[2]], family = case[[3]],
    formula = paste(deparse(full, width.cutoff = 500), collapse = ""),
    factors = I(as.character(case[[5]])), runs = runs
  )
}
lines <- vapply(results, jsonlite::toJSON, "", auto_unbox = TRUE, digits = NA)
writeLines(c("[", paste(lines, collapse = ",\n"), "]"), "tests/reference/step_models.json")
