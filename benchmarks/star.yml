# A star in the shape of the Star Schema Benchmark. It declares no aggregates.

tables:
  lineorder: lineorder.parquet
  customer: customer.parquet
  supplier: supplier.parquet
  part: part.parquet
  dates: dates.parquet

dimensions:
  customer:
    table: customer
    key: c_custkey
    levels: {region: c_region, nation: c_nation, city: c_city, id: c_custkey}
    attributes: {segment: c_mktsegment}
  supplier:
    table: supplier
    key: s_suppkey
    levels: {region: s_region, nation: s_nation, city: s_city, id: s_suppkey}
  part:
    table: part
    key: p_partkey
    levels: {mfgr: p_mfgr, category: p_category, brand: p_brand, id: p_partkey}
  time: {table: dates, key: d_date, calendar: d_date}
  order:
    levels: {id: orderkey}
    attributes: {priority: priority, ship_mode: shipmode}

cubes:
  sales:
    table: lineorder
    dimensions: {customer: custkey, supplier: suppkey, part: partkey, time: orderdate, order: null}
    measures:
      revenue: sum(revenue)
      cost: sum(supplycost)
      units: sum(quantity)
      lines: count(*)
      discounts: sum(extendedprice * discount)
      profit: revenue - cost
      margin: profit / revenue
      mean_units: avg(quantity)
      customers: count(distinct custkey)
      parts: count(distinct partkey)
      orders: count(distinct orderkey)
